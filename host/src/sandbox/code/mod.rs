//! From a step's bytes to code that is ready to run, by way of memory, the cache and the compiler.

mod cache;
mod compile;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::component::Component;

use super::guest::Guest;
use super::runtime::{Data, Loaded, Runtime};
use super::schedule::Pace;
use super::{Blobs, Shared, Trouble, blocking, script, size};
use crate::admission::{FairSemaphore, Flow};
use crate::model::lru::Lru;
use crate::model::weak_map::Locks;
use crate::system::os;
use crate::workflow::plan::Code;
use crate::workflow::toolchain::Built;
use crate::{Digest, Json, Result};
pub(super) use cache::Key;
pub(crate) use cache::Owner;
use cache::{Cache, Compiled};
pub use compile::compile_child;

const MAX_COMPONENT_BYTES: usize = 128 << 20;
const COMPILERS: usize = 2;
const LOADED_BYTES: usize = 384 << 20;
/// Each is several mappings, of which Linux allows 65,530.
const LOADED_MEMORIES: usize = 4096;
const PROGRAM_BYTES: usize = 64 << 20;

pub(super) struct Library {
    components: Mutex<Lru<(Arc<Loaded>, Option<Owner>)>>,
    programs: Mutex<Lru<Arc<Program>>>,
    loading: Locks<Digest>,
    compilers: Arc<FairSemaphore>,
    pub(super) cache: Arc<Cache>,
}

/// What the script engine made of a script.
pub(super) struct Program {
    pub(super) bytes: Bytes,
    pub(super) pace: Pace,
}

/// Bytes that are already at hand.
#[async_trait]
impl Blobs for Bytes {
    async fn get(&self, _digest: Digest) -> Result<Bytes> {
        Ok(self.clone())
    }
}

/// A component that is being built.
struct Fresh<'a>(&'a Bytes, Option<Owner>);

#[async_trait]
impl Blobs for Fresh<'_> {
    async fn get(&self, _digest: Digest) -> Result<Bytes> {
        Ok(self.0.clone())
    }

    fn owner(&self, _digest: Digest) -> Option<Owner> {
        self.1
    }
}

impl Library {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        Self {
            components: Mutex::new(Lru::new(LOADED_BYTES)),
            programs: Mutex::new(Lru::new(PROGRAM_BYTES)),
            loading: Locks::default(),
            compilers: FairSemaphore::keeping_room(COMPILERS),
            cache: Arc::new(Cache::new(folder)),
        }
    }

    pub(super) fn purge(&self, owners: Vec<Owner>) {
        let owners = HashSet::from_iter(owners);
        self.cache.purge(&owners);
        // A removed file stays on the disk for as long as it is mapped.
        let _unmapped_after_the_lock =
            self.components.lock().remove_where(|(_, owner)| owner.is_some_and(|owner| owners.contains(&owner)));
    }

    pub(super) async fn program(&self, digest: Digest, blobs: &dyn Blobs) -> Result<Arc<Program>> {
        if let Some(program) = self.programs.lock().get(&digest) {
            return Ok(program);
        }
        let program = Arc::new(Program { bytes: blobs.get(digest).await?, pace: Pace::default() });
        self.programs.lock().insert(digest, program.clone(), program.bytes.len());
        Ok(program)
    }
}

impl Shared {
    pub(super) async fn build_component(
        self: &Arc<Self>,
        name: &str,
        bytes: Bytes,
        flow: &Flow,
        owner: Option<Owner>,
    ) -> Result<Built, Trouble> {
        if bytes.len() > MAX_COMPONENT_BYTES {
            let limit = size(MAX_COMPONENT_BYTES as u64);
            return Err(Trouble::Step(format!("it is larger than {limit}; build it without debug information")));
        }
        let (cache, hashed) = (self.library.cache.clone(), bytes.clone());
        let (digest, key, known) = blocking(move || {
            let digest = Digest::of(&hashed);
            let key = Key::new("description", &digest).owned_by(owner);
            (digest, key, cache.read::<Option<Json>>(key))
        })
        .await?;
        // Only what has loaded before has a description, so checking a workflow again needs no wasmtime.
        let description = match known {
            Some(description) => description,
            None => {
                let component = self.component(digest, &Fresh(&bytes, owner), name, flow).await?;
                let description = match component.linked().describes_itself() {
                    true => Some(self.describe(&component, Guest::for_describing(None), flow).await?),
                    false => None,
                };
                self.library.cache.write(key, &description).await;
                description
            }
        };
        Ok(Built { code: Code { component: digest, program: None }, blobs: vec![(digest, bytes)], description })
    }

    /// The component with that digest. `name` is for progress reports.
    pub(super) async fn component(
        self: &Arc<Self>,
        digest: Digest,
        blobs: &dyn Blobs,
        name: &str,
        flow: &Flow,
    ) -> Result<Arc<Loaded>, Trouble> {
        let in_memory = || self.library.components.lock().get(&digest).map(|(loaded, _)| loaded);
        if let Some(loaded) = in_memory() {
            return Ok(loaded);
        }
        Box::pin(async {
            let _only_loader = self.library.loading.lock(digest).await;
            if let Some(loaded) = in_memory() {
                return Ok(loaded);
            }
            let loaded = Arc::new(self.load(digest, blobs, name, flow).await?);
            let entry = (loaded.clone(), blobs.owner(digest));
            let evicted = self.library.components.lock().insert(digest, entry, weight(loaded.component()));
            // Unmapping is slow, so it waits until the lock is free again.
            drop(evicted);
            Ok(loaded)
        })
        .await
    }

    async fn load(
        self: &Arc<Self>,
        digest: Digest,
        blobs: &dyn Blobs,
        name: &str,
        flow: &Flow,
    ) -> Result<Loaded, Trouble> {
        let (shared, owner) = (self.clone(), blobs.owner(digest));
        let key =
            move |runtime: &Runtime, data| Key::new("code", &(digest, runtime.compatibility(data))).owned_by(owner);
        let cached = blocking(move || {
            let runtime = shared.runtime().ok()?;
            let find = |data| open(runtime, data, &shared.library.cache.compiled(key(runtime, data))?).ok();
            Data::ALL.into_iter().find_map(find)
        });
        if let Some(loaded) = cached.await? {
            return loaded.map_err(Trouble::Step);
        }

        let (name, wasm) = match script::built_in_engine() {
            (built_in, wasm) if built_in == digest => (script::ENGINE_NAME, wasm),
            _ => (name, blobs.get(digest).await?),
        };
        let turn = self.library.compilers.take(flow, 0).await;
        let data = Data::of(&wasm);
        let compiled = compile::compile(&self.options, name, wasm, turn).await?;
        let shared = self.clone();
        blocking(move || {
            let loaded = open(shared.runtime()?, data, &Compiled::Bytes(compiled.clone()))?.map_err(Trouble::Step)?;
            shared.library.cache.keep(key(shared.runtime()?, data), compiled);
            Ok(loaded)
        })
        .await?
    }
}

fn open(runtime: &Runtime, data: Data, compiled: &Compiled) -> Result<Result<Loaded, String>> {
    // SAFETY: this is the output of our own compiler, either fresh or from a private folder with its checksum
    // intact. A file there is only ever replaced or removed, never changed.
    runtime.load(data, |engine| unsafe {
        match compiled {
            // On a `noexec` mount a file cannot be mapped as code, but it can be read.
            Compiled::File(path) => Component::deserialize_file(engine, path)
                .or_else(|_| Component::deserialize(engine, std::fs::read(path)?)),
            Compiled::Bytes(bytes) => Component::deserialize(engine, bytes),
        }
    })
}

/// A component's share of [`LOADED_BYTES`]: its size, or more if descriptors would run out first.
fn weight(component: &Component) -> usize {
    let image = component.image_range();
    let memories = component.resources_required().map_or(1, |needs| needs.num_memories.max(1)) as usize;
    // Each memory can hold two descriptors open, and connections may take half of all.
    let room = (os::descriptor_limit() / 5).clamp(1, LOADED_MEMORIES);
    (image.end.addr() - image.start.addr()).max(memories * (LOADED_BYTES / room))
}
