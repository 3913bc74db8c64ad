//! Content codings. Servers are asked for none, but some compress anyway, and not all of them tidily.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use http::HeaderValue;

use super::body::{Allowance, Body};
use crate::format::recording::{Kind, Problem, Reply};

const READABLE: [&str; 3] = ["gzip", "x-gzip", "deflate"];
const UNREADABLE: [&str; 11] =
    ["aes128gcm", "br", "bzip2", "compress", "dcb", "dcz", "lz4", "snappy", "x-compress", "xz", "zstd"];
const MAX_CODINGS: usize = 5;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Whether an `Accept-Encoding` header invites only what can be unpacked.
pub(super) fn invites_readable(accepted: &HeaderValue) -> bool {
    names(accepted.as_bytes()).all(|name| name == "identity" || READABLE.contains(&name.as_str()))
}

/// How the body is packed, in the order of packing. As in `fetch`, a name that is no coding, such as `UTF-8`, is ignored.
fn codings(reply: &Reply) -> Vec<&'static str> {
    let named = |wanted| reply.headers.iter().filter(move |(name, _)| name == wanted && !reply.body.is_empty());
    let listed = named("content-encoding").chain(named("transfer-encoding")).flat_map(|(_, list)| names(list));
    listed.filter_map(|name| READABLE.into_iter().chain(UNREADABLE).find(|known| *known == name)).collect()
}

fn names(list: &[u8]) -> impl Iterator<Item = String> {
    let items = list.split(|byte| *byte == b',').filter_map(|item| item.split(|byte| *byte == b';').next());
    items.map(|name| String::from_utf8_lossy(name.trim_ascii()).to_ascii_lowercase())
}

/// Unpacks the body where that can be done, and says whether it is plain now.
pub(super) async fn unpack(reply: &mut Reply, allowance: &Arc<Allowance>) -> Result<bool, Problem> {
    let codings = codings(reply);
    if codings.len() > MAX_CODINGS || !codings.iter().all(|coding| READABLE.contains(coding)) {
        return Ok(false);
    }
    for coding in codings.into_iter().rev() {
        reply.body = decode(coding, &reply.body, allowance.body(Kind::ReplyTooLarge)).await?;
        reply.headers.retain(|(name, _)| name != "content-encoding");
    }
    Ok(true)
}

async fn decode(coding: &str, mut packed: &[u8], mut body: Body) -> Result<Bytes, Problem> {
    match (coding, packed) {
        // `deflate` means zlib's format, but some servers leave its header and checksum out.
        ("deflate", [method, flags, stream @ ..])
            if method & 0x0f == 8 && u16::from_be_bytes([*method, *flags]).is_multiple_of(31) =>
        {
            copy(ZlibDecoder::new(packed), Some(stream), &mut body).await?
        }
        ("deflate", _) => copy(DeflateDecoder::new(packed), None, &mut body).await?,
        _ => loop {
            let member = GzDecoder::new(&mut packed);
            let stream = member.header().map(|_| **member.get_ref());
            copy(member, stream, &mut body).await?;
            // Whatever else follows a member is padding.
            if !packed.starts_with(&GZIP_MAGIC) {
                break;
            }
        },
    }
    Ok(body.finish())
}

/// `stream` is the deflate stream that `decoder` reads. Where that is whole, the checksum after it may be missing.
async fn copy(mut decoder: impl Read, stream: Option<&[u8]>, body: &mut Body) -> Result<(), Problem> {
    let is_whole = |stream| io::copy(&mut DeflateDecoder::new(stream), &mut io::sink()).is_ok();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match decoder.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => {
                body.write(&buffer[..length]).await?;
                // Unpacking a large body at once would hold up other tasks.
                tokio::task::yield_now().await;
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && stream.is_some_and(is_whole) => return Ok(()),
            Err(error) => return Err(Kind::Other.because(format!("the reply could not be unpacked: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::bufread::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    fn all(encoder: impl Read) -> Vec<u8> {
        io::BufReader::new(encoder).bytes().map(Result::unwrap).collect()
    }

    fn gzip(text: &[u8]) -> Vec<u8> {
        all(GzEncoder::new(text, Compression::fast()))
    }

    async fn unpacked(codings: &str, body: &[u8]) -> Option<Bytes> {
        let headers = vec![("content-encoding".into(), codings.into())];
        let mut reply = Reply { status: 200, headers, body: Bytes::copy_from_slice(body) };
        unpack(&mut reply, &Allowance::new(1 << 20, Default::default()))
            .await
            .is_ok_and(|is_plain| is_plain)
            .then_some(reply.body)
    }

    #[tokio::test]
    async fn untidy_bodies_are_read_and_damaged_ones_are_not() {
        let text = b"a line of some length";
        let (whole, zlib) = (gzip(text), all(ZlibEncoder::new(&text[..], Compression::fast())));
        let raw = all(DeflateEncoder::new(&text[..], Compression::fast()));
        for (codings, body) in [
            ("UTF-8", &text[..]),
            ("GZIP, none", &whole),
            ("gzip", &[gzip(&text[..4]), gzip(&text[4..]), b"\r\n".into()].concat()),
            ("gzip", &whole[..whole.len() - 8]),
            ("deflate", &zlib),
            ("deflate", &zlib[..zlib.len() - 4]),
            ("deflate", &raw),
            ("deflate, gzip", &gzip(&zlib)),
        ] {
            assert_eq!(unpacked(codings, body).await.as_deref(), Some(&text[..]), "{codings}: {body:?}");
        }
        let wrong_sum = [&whole[..whole.len() - 8], &[0; 8]].concat();
        for (codings, body) in [
            ("br", &text[..]),
            ("gzip", text),
            ("gzip", &whole[..20]),
            ("gzip", &wrong_sum),
            ("deflate", &zlib[..10]),
            ("deflate", &raw[..10]),
        ] {
            assert_eq!(unpacked(codings, body).await, None, "{codings}: {body:?}");
        }
    }
}
