//! Text to bytes, and bytes in any of the web's encodings to text.

use std::cell::RefCell;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use rquickjs::{Ctx, Function, Result};

use crate::host::{Bytes, contents};

pub fn encode<'js>(ctx: Ctx<'js>, text: rquickjs::String<'js>) -> Result<Bytes<'js>> {
    Bytes::new_copy(ctx, text.to_cstring()?.as_bytes())
}

pub fn decode<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>) -> Result<rquickjs::String<'js>> {
    rquickjs::String::from_str(ctx, &UTF_8.decode_without_bom_handling(contents(&bytes)).0)
}

pub fn encoding_of(label: String) -> Option<String> {
    Encoding::for_label_no_replacement(label.as_bytes()).map(|encoding| encoding.name().to_ascii_lowercase())
}

/// Gives a function that decodes one stream, piece by piece. It must not be called after the last piece.
pub fn decoder<'js>(ctx: Ctx<'js>, name: String, fatal: bool, ignore_bom: bool) -> Result<Function<'js>> {
    let encoding = Encoding::for_label(name.as_bytes()).unwrap_or(UTF_8);
    let decoder = RefCell::new(match ignore_bom {
        true => encoding.new_decoder_without_bom_handling(),
        false => encoding.new_decoder_with_bom_removal(),
    });
    Function::new(ctx, move |bytes: Bytes<'js>, last: bool| {
        decode_piece(&mut decoder.borrow_mut(), contents(&bytes), last, fatal)
    })
}

/// Gives nothing for malformed bytes, if they are `fatal`.
fn decode_piece(decoder: &mut Decoder, bytes: &[u8], last: bool, fatal: bool) -> Option<String> {
    if fatal {
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len())?);
        let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, last);
        (result == DecoderResult::InputEmpty).then_some(text)
    } else {
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
        _ = decoder.decode_to_string(bytes, &mut text, last);
        Some(text)
    }
}
