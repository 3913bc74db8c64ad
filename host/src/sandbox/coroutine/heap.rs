//! Saving code's memory, as its difference from the image that its script starts from.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::format::Blob;
use crate::model::lru::Lru;
use crate::sandbox::code::image::{self, Memory, PAGE};
use crate::sandbox::{Blobs, Owner, engines};
use crate::store::damaged;
use crate::workflow::plan::Code;
use crate::{Digest, Result};

const CACHED_BYTES: usize = 128 << 20;
/// What the engine can take in one call, less room for a patch's heading.
const PIECE_BYTES: usize = 240 << 10;
/// A longer stretch that has not changed takes more room than a new patch's heading.
const MAX_GAP: usize = 12;

/// The memory that a script starts with: its engine's, which all its scripts share, under the pages that are its own.
pub(crate) struct Base {
    engine: Arc<Memory>,
    own: BTreeMap<usize, Box<[u8; PAGE]>>,
}

pub(crate) struct Bases(Mutex<Lru<(Arc<Base>, Option<Owner>)>>);

impl Bases {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Lru::new(CACHED_BYTES)))
    }

    pub(crate) async fn get(&self, Code { component, program }: Code, blobs: &dyn Blobs) -> Result<Arc<Base>> {
        let unreadable = || damaged("a workflow's code has no image");
        let program = program.ok_or_else(unreadable)?;
        if let Some((base, _)) = self.0.lock().get(&program) {
            return Ok(base);
        }
        let known = self.0.lock().get(&component);
        let engine = match (known, engines::javascript()) {
            (Some((base, _)), _) => base.engine.clone(),
            (None, (built_in, wasm)) => {
                let wasm = if built_in == component { wasm } else { blobs.get(component).await? };
                let engine = Arc::new(Memory::of_engine(&wasm).ok_or_else(unreadable)?);
                self.keep(component, None, Base { engine: engine.clone(), own: BTreeMap::new() }, engine.bytes().len());
                engine
            }
        };
        let (image, mut base) = (blobs.get(program).await?, Base { engine, own: BTreeMap::new() });
        image::patches(&image).ok_or_else(unreadable)?.for_each(|(address, bytes)| base.write(address, bytes));
        let weight = (base.own.len() + 1) * PAGE;
        Ok(self.keep(program, blobs.owner(program), base, weight))
    }

    pub(crate) fn purge(&self, owners: &HashSet<Owner>) {
        self.0.lock().remove_owned_by(owners);
    }

    fn keep(&self, digest: Digest, owner: Option<Owner>, base: Base, weight: usize) -> Arc<Base> {
        let base = Arc::new(base);
        drop(self.0.lock().insert(digest, (base.clone(), owner), weight));
        base
    }
}

impl Base {
    fn page(&self, number: usize) -> &[u8; PAGE] {
        let shared = || self.engine.bytes().get(number * PAGE..)?.first_chunk();
        self.own.get(&number).map(|page| &**page).or_else(shared).unwrap_or(&[0; PAGE])
    }

    fn write(&mut self, mut address: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (number, offset) = (address / PAGE, address % PAGE);
            if !self.own.contains_key(&number) {
                self.own.insert(number, Box::new(*self.page(number)));
            }
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(PAGE - offset));
            self.own.entry(number).and_modify(|page| page[offset..][..part.len()].copy_from_slice(part));
            address += part.len();
        }
    }

    /// The parts of some blocks that differ. Most of the engine's own objects change only in a count of references.
    fn narrowed(&self, address: usize, memory: &[u8], blocks: Range<usize>) -> Vec<Range<usize>> {
        if blocks.len() > PAGE {
            return vec![blocks];
        }
        let mut parts: Vec<Range<usize>> = Vec::new();
        for at in blocks.filter(|at| memory[*at] != self.page((address + at) / PAGE)[at % PAGE]) {
            match parts.last_mut() {
                Some(last) if at - last.end <= MAX_GAP => last.end = at + 1,
                _ => parts.push(at..at + 1),
            }
        }
        parts
    }

    /// The pieces that make `memory`, which begins at a page's `address`, of this. Each has the memory's size, and then
    /// patches, each as an address and bytes.
    pub(super) fn difference(&self, address: usize, memory: &[u8]) -> Vec<Blob> {
        let plain = "it is plain data";
        let heading = postcard::to_stdvec(&(address + memory.len())).expect(plain);
        let mut pieces = vec![heading.clone()];
        let blocks = image::changes(memory, |offset| self.page((address + offset) / PAGE));
        for changed in blocks.into_iter().flat_map(|blocks| self.narrowed(address, memory, blocks)) {
            for (start, part) in (changed.start..).step_by(PAGE * 4).zip(memory[changed].chunks(PAGE * 4)) {
                let mut piece =
                    pieces.pop_if(|last| last.len() + part.len() <= PIECE_BYTES).unwrap_or_else(|| heading.clone());
                piece = postcard::to_extend(&(address + start, part.len()), piece).expect(plain);
                piece.extend_from_slice(part);
                pieces.push(piece);
            }
        }
        pieces.into_iter().map(|piece| Blob(piece.into())).collect()
    }
}
