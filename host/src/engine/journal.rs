//! How facts and checkpoints become the bytes that a store keeps.
//!
//! A segment is a run of `postcard`-encoded entries. Each large text in it is cut, at places that depend only on
//! its content, into chunks that the run stores once. So a value that is carried from step to step, whole or
//! nearly so, takes its room once. Segments and chunks are compressed, behind a checksum.

#[cfg(test)]
mod fuzz;

use std::collections::HashSet;
use std::mem;

use bytes::Bytes;
use fastcdc::v2020::FastCDC;
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

use crate::json::with_shared_values;
use crate::run::{Entry, State};
use crate::store::{Store, damaged};
use crate::{Digest, Result};

const MIN_CHUNK: usize = 8 << 10;
const AVERAGE_CHUNK: usize = 32 << 10;
const MAX_CHUNK: usize = 128 << 10;
const CHECKSUM: usize = 8;
/// No byte of LZ4 stands for more than this, so a larger size is damage and gets no memory.
const MAX_COMPRESSION: usize = 255;

/// Below both of these, applying the facts again takes less time than a checkpoint would.
const CHECKPOINT_FACTS: usize = 32;
const CHECKPOINT_BYTES: usize = 256 << 10;

/// The writing end of a run's journal.
#[derive(Default)]
pub(super) struct Journal {
    /// How many segments have been handed to the store.
    pub(super) length: u32,
    /// What a loader has to read after the checkpoint, unwritten facts included.
    tail: Weight,
    checkpoint_bytes: usize,
    unwritten: Encoder,
    /// The chunks that the store has, or is about to get.
    known: HashSet<Digest>,
    new_chunks: Vec<(Digest, Bytes)>,
}

#[derive(Default)]
struct Weight {
    facts: usize,
    bytes: usize,
}

#[derive(Default)]
struct Encoder {
    inline: Vec<u8>,
    /// Each chunk, with its place in `inline`.
    chunks: Vec<(usize, Digest)>,
    /// The size with all chunks in place.
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    chunks: Vec<(usize, Digest)>,
    #[serde(serialize_with = "as_bytes")]
    inline: &'a [u8],
}

fn as_bytes<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Where `postcard` writes. It hands over each text in one piece.
impl Flavor for &mut Journal {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.unwritten.bytes += bytes.len();
        if bytes.len() < MIN_CHUNK {
            self.unwritten.inline.extend_from_slice(bytes);
            return Ok(());
        }
        for cut in FastCDC::new(bytes, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK) {
            let chunk = &bytes[cut.offset..][..cut.length];
            let name = Digest::of(chunk);
            self.unwritten.chunks.push((self.unwritten.inline.len(), name));
            if self.known.insert(name) {
                self.new_chunks.push((name, seal(chunk)));
            }
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl Journal {
    pub(super) fn push(&mut self, entry: &Entry) {
        self.tail.facts += 1;
        self.encode(entry);
    }

    pub(super) fn unwritten_bytes(&self) -> usize {
        self.unwritten.bytes
    }

    /// Closes the segment that holds all that was pushed since the last one.
    pub(super) fn take_segment(&mut self) -> Bytes {
        self.length += 1;
        self.tail.bytes += self.unwritten.bytes;
        self.take_encoded()
    }

    /// A checkpoint to go with the segment just taken, if one would pay. Each is about as large as the journal
    /// since the last, at most, so that all of them together cost no more than the journal does.
    pub(super) fn take_checkpoint(&mut self, state: &State, is_finished: bool) -> Option<Bytes> {
        let is_long = self.tail.facts >= CHECKPOINT_FACTS || self.tail.bytes >= CHECKPOINT_BYTES;
        if !is_long || !(is_finished || self.tail.bytes * 4 >= self.checkpoint_bytes) {
            return None;
        }
        with_shared_values(|| self.encode(&(State::FORMAT, state)));
        (self.tail, self.checkpoint_bytes) = (Weight::default(), self.unwritten.bytes);
        Some(self.take_encoded())
    }

    pub(super) fn take_chunks(&mut self) -> Vec<(Digest, Bytes)> {
        mem::take(&mut self.new_chunks)
    }

    /// The entries of a stored segment.
    pub(super) async fn read_segment(&mut self, store: &dyn Store, run: &str, segment: &[u8]) -> Result<Vec<Entry>> {
        let bytes = self.decode(store, run, segment).await?;
        let (mut rest, mut entries) = (bytes.as_slice(), Vec::new());
        while !rest.is_empty() {
            let (entry, after) = postcard::take_from_bytes(rest).map_err(|_| unreadable(run))?;
            entries.push(entry);
            rest = after;
        }
        self.tail.facts += entries.len();
        self.tail.bytes += bytes.len();
        Ok(entries)
    }

    /// The state in a checkpoint, unless another release wrote it in another format.
    pub(super) async fn read_checkpoint(
        &mut self,
        store: &dyn Store,
        run: &str,
        stored: &[u8],
    ) -> Result<Option<State>> {
        let bytes = self.decode(store, run, stored).await?;
        let Ok((State::FORMAT, state)) = postcard::take_from_bytes(&bytes) else { return Ok(None) };
        self.checkpoint_bytes = bytes.len();
        with_shared_values(|| postcard::from_bytes(state)).map(Some).map_err(|_| unreadable(run))
    }

    fn encode(&mut self, value: &impl Serialize) {
        postcard::serialize_with_flavor(value, self).expect("facts and states are plain data");
    }

    fn take_encoded(&mut self) -> Bytes {
        let Encoder { inline, chunks, .. } = mem::take(&mut self.unwritten);
        seal(&postcard::to_stdvec(&Envelope { chunks, inline: &inline }).expect("an envelope is plain data"))
    }

    async fn decode(&mut self, store: &dyn Store, run: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let envelope = unseal(sealed).ok_or_else(|| unreadable(run))?;
        let Envelope { chunks, inline } = postcard::from_bytes(&envelope).map_err(|_| unreadable(run))?;
        if chunks.is_empty() {
            return Ok(inline.to_vec());
        }
        let names: indexmap::IndexSet<_> = chunks.iter().map(|(_, name)| *name).collect();
        let stored = store.chunks(run, &Vec::from_iter(names.iter().copied())).await?;
        let contents: Vec<_> = stored.iter().map(|chunk| unseal(chunk)).collect();
        let (mut whole, mut copied) = (Vec::new(), 0);
        for (place, name) in chunks {
            let content = names.get_index_of(&name).and_then(|index| contents.get(index)?.as_ref());
            let (before, content) = inline.get(copied..place).zip(content).ok_or_else(|| unreadable(run))?;
            whole.extend_from_slice(before);
            whole.extend_from_slice(content);
            copied = place;
        }
        whole.extend_from_slice(&inline[copied..]);
        self.known.extend(names);
        Ok(whole)
    }
}

fn seal(bytes: &[u8]) -> Bytes {
    let packed = lz4_flex::block::compress_prepend_size(bytes);
    [&Digest::of(&packed).0[..CHECKSUM], &packed].concat().into()
}

fn unseal(sealed: &[u8]) -> Option<Vec<u8>> {
    let (checksum, packed) = sealed.split_at_checked(CHECKSUM)?;
    let (size, block) = lz4_flex::block::uncompressed_size(packed).ok()?;
    let is_sound = checksum == &Digest::of(packed).0[..CHECKSUM] && size / MAX_COMPRESSION <= block.len();
    is_sound.then(|| lz4_flex::block::decompress(block, size).ok())?
}

pub(super) fn unreadable(run: &str) -> crate::Error {
    damaged(format!("the journal of run {run} does not read back"))
}
