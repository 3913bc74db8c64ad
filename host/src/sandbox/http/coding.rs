//! Content codings. Servers are asked for none, but some compress anyway, and not all of them tidily.

use std::io::{self, Read};

use adler2::Adler32;
use bytes::{Buf, Bytes, BytesMut};
use flate2::bufread::GzDecoder;
use flate2::{Crc, Decompress, FlushDecompress, Status};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue};

use super::body::Body;
use crate::format::recording::{Kind, Problem};

const READABLE: [&str; 3] = ["gzip", "x-gzip", "deflate"];
const UNREADABLE: [&str; 11] =
    ["aes128gcm", "br", "bzip2", "compress", "dcb", "dcz", "lz4", "snappy", "x-compress", "xz", "zstd"];
const MAX_CODINGS: usize = 5;
const CHUNK_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Whether an `Accept-Encoding` header invites only what can be unpacked.
pub(super) fn invites_readable(accepted: &HeaderValue) -> bool {
    names(accepted.as_bytes()).all(|name| name == "identity" || READABLE.contains(&name.as_str()))
}

/// How the body is packed, in the order of packing. As in `fetch`, a name that is no coding, such as `UTF-8`, is ignored.
fn codings(headers: &HeaderMap) -> Vec<&'static str> {
    let lists = headers.get_all(CONTENT_ENCODING).into_iter().chain(headers.get_all(TRANSFER_ENCODING));
    let listed = lists.flat_map(|list| names(list.as_bytes()));
    listed.filter_map(|name| READABLE.into_iter().chain(UNREADABLE).find(|known| *known == name)).collect()
}

fn names(list: &[u8]) -> impl Iterator<Item = String> {
    let items = list.split(|byte| *byte == b',').filter_map(|item| item.split(|byte| *byte == b';').next());
    items.map(|name| String::from_utf8_lossy(name.trim_ascii()).to_ascii_lowercase())
}

/// Has the body unpack itself where that can be done, and says whether it is plain now.
pub(super) fn unpack(headers: &mut HeaderMap, body: &mut Body) -> bool {
    let codings = if body.length() == Some(0) { Vec::new() } else { codings(headers) };
    if codings.len() > MAX_CODINGS || !codings.iter().all(|coding| READABLE.contains(coding)) {
        return false;
    }
    for coding in codings.into_iter().rev() {
        let input = Input { body: std::mem::take(body).fuse(), unread: BytesMut::new() };
        let decoder = Decoder { input, is_gzip: coding != "deflate", is_first: true, member: None };
        let chunks = stream::try_unfold(decoder, async |mut decoder| Ok(decoder.next().await?.map(|it| (it, decoder))));
        *body = Body::streamed(chunks, None);
        headers.remove(CONTENT_ENCODING);
    }
    true
}

struct Decoder {
    input: Input,
    is_gzip: bool,
    is_first: bool,
    member: Option<Member>,
}

struct Input {
    body: stream::Fuse<Body>,
    unread: BytesMut,
}

/// One deflate stream. A gzip body may have several.
struct Member {
    inflater: Decompress,
    checksum: Checksum,
    has_ended: bool,
}

enum Checksum {
    Gzip(Crc),
    Zlib(Adler32),
    None,
}

fn damaged(why: impl std::fmt::Display) -> Problem {
    Kind::Other.because(format!("the reply could not be unpacked: {why}"))
}

impl Input {
    /// Waits for so many bytes, and says whether the body had them.
    async fn has(&mut self, count: usize) -> Result<bool, Problem> {
        while self.unread.len() < count {
            let Some(chunk) = self.body.try_next().await? else { return Ok(false) };
            self.unread.extend_from_slice(&chunk);
        }
        Ok(true)
    }

    async fn more(&mut self) -> Result<(), Problem> {
        if self.has(self.unread.len() + 1).await? { Ok(()) } else { Err(damaged("it ends too soon")) }
    }

    async fn skip_gzip_header(&mut self) -> Result<(), Problem> {
        loop {
            let mut parser = GzDecoder::new(&self.unread[..]);
            if parser.header().is_some() {
                let length = self.unread.len() - parser.get_ref().len();
                self.unread.advance(length);
                return Ok(());
            }
            match parser.read(&mut [0]) {
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(damaged(error)),
                _ => self.more().await?,
            }
        }
    }
}

impl Decoder {
    async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        loop {
            // Unpacking a large body at once would hold up other tasks.
            tokio::task::yield_now().await;
            if self.member.is_none() {
                self.member = self.begin().await?;
            }
            let Some(member) = &mut self.member else { return Ok(None) };
            match member.next(&mut self.input).await? {
                Some(chunk) if chunk.is_empty() => {}
                Some(chunk) => return Ok(Some(chunk.into())),
                None => self.member = None,
            }
        }
    }

    async fn begin(&mut self) -> Result<Option<Member>, Problem> {
        let (input, is_first) = (&mut self.input, std::mem::take(&mut self.is_first));
        input.has(2).await?;
        let checksum = match input.unread[..] {
            [] => return Ok(None),
            _ if self.is_gzip && (is_first || input.unread.starts_with(&GZIP_MAGIC)) => {
                input.skip_gzip_header().await?;
                Checksum::Gzip(Crc::new())
            }
            // Whatever else follows a member is padding.
            _ if !is_first => return Ok(None),
            // `deflate` means zlib's format, but some servers leave its header and checksum out.
            [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31) => {
                input.unread.advance(2);
                Checksum::Zlib(Adler32::new())
            }
            _ => Checksum::None,
        };
        Ok(Some(Member { inflater: Decompress::new(false), checksum, has_ended: false }))
    }
}

impl Member {
    async fn next(&mut self, input: &mut Input) -> Result<Option<Vec<u8>>, Problem> {
        if self.has_ended {
            return self.check(input).await.map(|()| None);
        }
        let (mut chunk, before) = (Vec::with_capacity(CHUNK_BYTES), self.inflater.total_in());
        let status = self.inflater.decompress_vec(&input.unread, &mut chunk, FlushDecompress::None).map_err(damaged)?;
        input.unread.advance((self.inflater.total_in() - before) as usize);
        self.has_ended = status == Status::StreamEnd;
        match &mut self.checksum {
            Checksum::Gzip(crc) => crc.update(&chunk),
            Checksum::Zlib(adler) => adler.write_slice(&chunk),
            Checksum::None => {}
        }
        if chunk.is_empty() && !self.has_ended && self.inflater.total_in() == before {
            input.more().await?;
        }
        Ok(Some(chunk))
    }

    /// After a deflate stream that is whole, the checksum may be missing.
    async fn check(&self, input: &mut Input) -> Result<(), Problem> {
        let trailer = match &self.checksum {
            Checksum::Gzip(crc) => [crc.sum().to_le_bytes(), crc.amount().to_le_bytes()].concat(),
            Checksum::Zlib(adler) => adler.checksum().to_be_bytes().into(),
            Checksum::None => Vec::new(),
        };
        if input.has(trailer.len()).await? && input.unread.split_to(trailer.len()) != trailer {
            return Err(damaged("its checksum is wrong"));
        }
        Ok(())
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

    /// The same whether the body comes at once or byte by byte.
    async fn unpacked(codings: &str, packed: &[u8]) -> Option<Vec<u8>> {
        let mut results = Vec::new();
        for size in [packed.len(), 1] {
            let mut headers = HeaderMap::from_iter([(CONTENT_ENCODING, codings.parse().unwrap())]);
            let chunks = Vec::from_iter(packed.chunks(size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))));
            let mut body = Body::streamed(stream::iter(chunks), None);
            let is_plain = unpack(&mut headers, &mut body);
            results.push(body.try_collect::<Vec<_>>().await.ok().filter(|_| is_plain).map(|chunks| chunks.concat()));
        }
        assert_eq!(results[0], results[1]);
        results.remove(0)
    }

    #[tokio::test]
    async fn a_body_may_unpack_to_many_chunks() {
        let text = b"tea ".repeat(CHUNK_BYTES);
        assert_eq!(unpacked("gzip", &gzip(&text)).await, Some(text));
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
