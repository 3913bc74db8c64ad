//! How segments and pages become the bytes that a store keeps.
//!
//! A document is `postcard`, behind a table of the values in it. Each large value is cut, at places that depend only
//! on its content, into chunks that the run stores once. So a value that is carried from step to step, whole or nearly
//! so, takes its room once. Documents and chunks are compressed, behind a checksum.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use fastcdc::v2020::FastCDC;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::VERSION;
use crate::model::json::with_shared_values;
use crate::model::value::{Chunked, Chunks, Value};
use crate::{Digest, Json, Result};

const MIN_CHUNK: usize = 8 << 10;
const AVERAGE_CHUNK: usize = 32 << 10;
const MAX_CHUNK: usize = 128 << 10;
const CHECKSUM: usize = 8;
/// No byte of LZ4 stands for more than this, so a larger size is damage and gets no memory.
const MAX_COMPRESSION: usize = 255;

/// Encodes one run's documents, and remembers which chunks its store has.
#[derive(Default)]
pub(crate) struct Encoder {
    /// By the value's address, so that one which stays in memory is cut only once.
    cut: HashMap<usize, Arc<Chunked>>,
    known: HashSet<Digest>,
    new_chunks: Vec<(Digest, Bytes)>,
    new_values: Vec<Json>,
}

pub(crate) struct Encoded {
    pub(crate) bytes: Bytes,
    /// Its size before compression, without and with its large values.
    pub(crate) size: (usize, usize),
}

impl Encoder {
    pub(crate) fn encode(&mut self, document: &impl Serialize) -> Encoded {
        let plain = "stored types are plain data";
        let write = || postcard::to_extend(document, Vec::with_capacity(2048)).expect(plain);
        let (body, table) = with_shared_values(Vec::new(), write);
        let table: Vec<_> = table.into_iter().map(|json| self.value(json)).collect();
        let room = table.iter().filter_map(Value::whole).map(|json| json.as_str().len() + 4).sum::<usize>();
        let mut whole = postcard::to_extend(&table, Vec::with_capacity(room + 8 + body.len())).expect(plain);
        whole.extend_from_slice(&body);
        Encoded { bytes: seal(&[VERSION], &whole), size: size(whole.len(), &table) }
    }

    /// Replaces a large value with a reference to its chunks.
    pub(crate) fn shrink(&mut self, value: &mut Value) {
        if let Value::Whole(json) = value
            && json.as_str().len() >= MIN_CHUNK
        {
            *value = self.value(json.clone());
        }
    }

    /// The chunks that the store has yet to get, and their values, which are to be kept until it has them.
    pub(crate) fn take_chunks(&mut self) -> (Vec<(Digest, Bytes)>, Vec<Json>) {
        (mem::take(&mut self.new_chunks), mem::take(&mut self.new_values))
    }

    fn value(&mut self, json: Json) -> Value {
        let text = json.as_str().as_bytes();
        if text.len() < MIN_CHUNK {
            return Value::Whole(json);
        }
        if let Some(chunked) = self.cut.get(&json.address()) {
            return Value::Chunked(chunked.clone());
        }
        let mut names = Vec::new();
        for cut in FastCDC::new(text, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK) {
            let chunk = &text[cut.offset..][..cut.length];
            let name = Digest::of(chunk);
            if self.known.insert(name) {
                self.new_chunks.push((name, seal(&[], chunk)));
            }
            names.push(name);
        }
        self.new_values.push(json.clone());
        Value::Chunked(self.remember(&json, names))
    }

    fn remember(&mut self, json: &Json, names: Vec<Digest>) -> Arc<Chunked> {
        if self.cut.len() == self.cut.capacity() {
            self.cut.retain(|_, chunked| chunked.resident.upgrade().is_some());
        }
        let chunked = Arc::new(Chunked { bytes: json.as_str().len() as u64, names, resident: json.downgrade() });
        self.cut.insert(json.address(), chunked.clone());
        chunked
    }
}

fn size(plain: usize, table: &[Value]) -> (usize, usize) {
    let chunked = table.iter().filter(|value| value.whole().is_none());
    (plain, chunked.fold(plain, |sum, value| sum.saturating_add(value.bytes() as usize)))
}

/// A stored document whose checksum holds.
pub(crate) struct Document {
    table: Vec<Value>,
    whole: Vec<u8>,
    body_at: usize,
}

impl Document {
    pub(crate) fn open(stored: &[u8]) -> Option<Self> {
        let whole = unseal(stored.strip_prefix(&[VERSION])?)?;
        let (table, body) = postcard::take_from_bytes(&whole).ok()?;
        Some(Self { table, body_at: whole.len() - body.len(), whole })
    }

    /// As [`Encoded::size`].
    pub(crate) fn size(&self) -> (usize, usize) {
        size(self.whole.len(), &self.table)
    }

    /// `None` if it is no `T`. The encoder learns that the store has its chunks.
    pub(crate) async fn decode<T: DeserializeOwned>(
        self,
        chunks: &dyn Chunks,
        encoder: &mut Encoder,
    ) -> Result<Option<T>> {
        let mut table = Vec::with_capacity(self.table.len());
        for value in &self.table {
            let json = value.load(chunks).await?;
            if let Value::Chunked(chunked) = value {
                encoder.known.extend(&chunked.names);
                encoder.remember(&json, chunked.names.clone());
            }
            table.push(json);
        }
        Ok(with_shared_values(table, || postcard::from_bytes(&self.whole[self.body_at..]).ok()).0)
    }
}

/// The value that these stored chunks make.
pub(crate) fn join<'c>(chunks: impl IntoIterator<Item = &'c Bytes>) -> Option<Json> {
    let text = chunks.into_iter().map(|chunk| unseal(chunk)).collect::<Option<Vec<_>>>()?.concat();
    Json::stored(String::from_utf8(text).ok()?).ok()
}

/// `head`, a checksum, and the compressed bytes.
pub(crate) fn seal(head: &[u8], bytes: &[u8]) -> Bytes {
    let packed = lz4_flex::block::compress_prepend_size(bytes);
    [head, &Digest::of(&packed).0[..CHECKSUM], &packed].concat().into()
}

pub(crate) fn unseal(sealed: &[u8]) -> Option<Vec<u8>> {
    let (checksum, packed) = sealed.split_at_checked(CHECKSUM)?;
    let (size, block) = lz4_flex::block::uncompressed_size(packed).ok()?;
    let is_valid = checksum == &Digest::of(packed).0[..CHECKSUM] && size / MAX_COMPRESSION <= block.len();
    is_valid.then(|| lz4_flex::block::decompress(block, size).ok())?
}
