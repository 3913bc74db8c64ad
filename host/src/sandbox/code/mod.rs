//! From a step's bytes to code that is ready to run, by way of memory, the cache and the compiler.

mod cache;
mod compile;
pub(super) mod image;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use wasmtime::component::Component;
use wasmtime::{Engine, Module};

use super::guest::Guest;
use super::runtime::{Data, Loaded, Parts, Runtime};
use super::schedule::Profile;
use super::{Blobs, SetupError, Shared, blocking, engines, size};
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
pub(super) use image::Memory;

const MAX_COMPONENT_BYTES: usize = 128 << 20;
const COMPILERS: usize = 2;
const LOADED_BYTES: usize = 384 << 20;
/// Each is several mappings, of which Linux allows 65,530.
const LOADED_MEMORIES: usize = 4096;
const PROGRAM_BYTES: usize = 64 << 20;

pub(super) struct Library {
    components: Mutex<Lru<(Arc<Loaded>, Option<Owner>)>>,
    programs: Mutex<Lru<(Arc<Program>, Option<Owner>)>>,
    loading: Locks<Digest>,
    compilers: Arc<FairSemaphore>,
    pub(super) cache: Arc<Cache>,
}

/// What the script engine made of a script.
pub(super) struct Program {
    /// `None` for an image that is mapped.
    pub(super) bytes: Option<Bytes>,
    pub(super) profile: Profile,
}

/// Bytes that are already at hand.
#[async_trait]
impl Blobs for Bytes {
    async fn get(&self, _digest: Digest) -> Result<Bytes> {
        Ok(self.clone())
    }
}

/// A component or a program that is being built.
pub(super) struct Fresh<'a>(pub(super) &'a Bytes, pub(super) Option<Owner>);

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

    pub(super) fn purge(&self, owners: &HashSet<Owner>) {
        self.cache.purge(owners);
        self.programs.lock().remove_owned_by(owners);
        // A removed file stays on the disk for as long as it is mapped.
        let _unmapped_after_the_lock = self.components.lock().remove_owned_by(owners);
    }

    async fn program(&self, digest: Digest, blobs: &dyn Blobs) -> Result<Arc<Program>> {
        if let Some((program, _)) = self.programs.lock().get(&digest) {
            return Ok(program);
        }
        let bytes = Some(blobs.get(digest).await?).filter(|bytes| !image::is_mapped(bytes));
        let weight = bytes.as_ref().map_or(0, Bytes::len);
        let program = Arc::new(Program { bytes, profile: Profile::default() });
        self.programs.lock().insert(digest, (program.clone(), blobs.owner(digest)), weight);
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
    ) -> Result<Built, SetupError> {
        if bytes.len() > MAX_COMPONENT_BYTES {
            let limit = size(MAX_COMPONENT_BYTES as u64);
            return Err(SetupError::Step(format!("it is larger than {limit}; build it without debug information")));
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
    ) -> Result<Arc<Loaded>, SetupError> {
        self.kept(digest, blobs.owner(digest), self.load(digest, None, blobs, name, flow)).await
    }

    /// The script engine with that digest, starting from its own image.
    pub(super) async fn engine(
        self: &Arc<Self>,
        digest: Digest,
        blobs: &dyn Blobs,
        flow: &Flow,
    ) -> Result<Arc<Loaded>, SetupError> {
        let load = async {
            let memory = self.memory(digest, None, blobs).await?;
            self.load(digest, memory, blobs, engines::name(digest), flow).await
        };
        self.kept(digest, None, load).await
    }

    /// A program, and its engine, which starts from the program's image if that is mapped.
    pub(super) async fn script(
        self: &Arc<Self>,
        engine: Digest,
        digest: Digest,
        blobs: &dyn Blobs,
        flow: &Flow,
    ) -> Result<(Arc<Loaded>, Arc<Program>), SetupError> {
        let (shared, program) = (self.engine(engine, blobs, flow).await?, self.library.program(digest, blobs).await?);
        if program.bytes.is_some() {
            return Ok((shared, program));
        }
        let load = async {
            let (this, memory) = (self.clone(), self.memory(engine, Some(digest), blobs).await?);
            let weight = memory.as_ref().map_or(0, Compiled::size).max(weight_of_memories(1));
            let open = move |runtime: &Runtime| {
                runtime.load(Data::Mapped, |engine| {
                    let component = shared.component().clone();
                    wasmtime::ensure!(Engine::same(engine, component.engine()), "it is loaded for another allocator");
                    Ok(Parts { component, memory: memory.as_ref().map(|it| open_memory(engine, it)).transpose()? })
                })
            };
            Ok((blocking(move || open(this.runtime()?)).await??.map_err(SetupError::Step)?, weight))
        };
        Ok((self.kept(digest, blobs.owner(digest), load).await?, program))
    }

    /// What is in memory under that digest, or else what `load` gives, with its weight.
    async fn kept(
        &self,
        digest: Digest,
        owner: Option<Owner>,
        load: impl Future<Output = Result<(Loaded, usize), SetupError>>,
    ) -> Result<Arc<Loaded>, SetupError> {
        let in_memory = || self.library.components.lock().get(&digest).map(|(loaded, _)| loaded);
        if let Some(loaded) = in_memory() {
            return Ok(loaded);
        }
        Box::pin(async {
            let _only_loader = self.library.loading.lock(digest).await;
            if let Some(loaded) = in_memory() {
                return Ok(loaded);
            }
            let (loaded, weight) = load.await?;
            let loaded = Arc::new(loaded);
            let evicted = self.library.components.lock().insert(digest, (loaded.clone(), owner), weight);
            // Unmapping is slow, so it waits until the lock is free again.
            drop(evicted);
            Ok(loaded)
        })
        .await
    }

    async fn load(
        self: &Arc<Self>,
        digest: Digest,
        memory: Option<Compiled>,
        blobs: &dyn Blobs,
        name: &str,
        flow: &Flow,
    ) -> Result<(Loaded, usize), SetupError> {
        let (shared, owner, its_memory) = (self.clone(), blobs.owner(digest), memory.clone());
        let key =
            move |runtime: &Runtime, data| Key::new("code", &(digest, runtime.compatibility(data))).owned_by(owner);
        let cached = blocking(move || {
            let runtime = shared.runtime().ok()?;
            let compiled = |data| shared.library.cache.compiled(key(runtime, data));
            Data::ALL.into_iter().find_map(|data| open(runtime, data, &compiled(data)?, its_memory.as_ref()).ok())
        });
        let loaded = match cached.await? {
            Some(loaded) => loaded,
            None => {
                let mut wasm = wasm(digest, blobs).await?;
                if memory.is_some() {
                    wasm = blocking(|| engines::unpack(wasm)).await??;
                }
                let turn = self.library.compilers.take(flow, 0).await;
                let (shared, data) = (self.clone(), Data::of(&wasm));
                let compiled = compile::compile(&self.options, name, digest, wasm, turn).await?;
                let open_and_keep = move || {
                    let runtime = shared.runtime()?;
                    let loaded = open(runtime, data, &Compiled::Bytes(compiled.clone()), memory.as_ref())?;
                    Result::<_>::Ok(loaded.inspect(|_| shared.library.cache.keep(key(runtime, data), compiled)))
                };
                blocking(open_and_keep).await??
            }
        };
        let loaded = loaded.map_err(SetupError::Step)?;
        let weight = weight(loaded.component());
        Ok((loaded, weight))
    }

    /// The module that gives an engine its memory, with a script's image if one is named. `None` if it imports none.
    async fn memory(
        self: &Arc<Self>,
        engine: Digest,
        image: Option<Digest>,
        blobs: &dyn Blobs,
    ) -> Result<Option<Compiled>> {
        let (shared, owner) = (self.clone(), image.and_then(|image| blobs.owner(image)));
        let find = move || {
            let key = Key::new("memory", &(engine, image, shared.runtime()?.compatibility(Data::Mapped)));
            Result::<_>::Ok((key.owned_by(owner), shared.library.cache.compiled(key.owned_by(owner))))
        };
        let (key, cached) = blocking(find).await??;
        if cached.is_some() {
            return Ok(cached);
        }
        let (shared, wasm) = (self.clone(), wasm(engine, blobs).await?);
        let image = OptionFuture::from(image.map(|image| blobs.get(image))).await.transpose()?;
        blocking(move || {
            let memory = Memory::of_engine(&engines::unpack(wasm)?);
            let Some(memory) = image.iter().fold(memory, |memory, image| memory?.with_script(image)) else {
                return Ok(None);
            };
            let compiled = Bytes::from(shared.runtime()?.precompile_memory(&memory.module())?);
            shared.library.cache.keep(key, compiled.clone());
            Ok(Some(shared.library.cache.compiled(key).unwrap_or(Compiled::Bytes(compiled))))
        })
        .await?
    }
}

async fn wasm(digest: Digest, blobs: &dyn Blobs) -> Result<Bytes> {
    match engines::built_in(digest) {
        Some(wasm) => Ok(wasm),
        None => blobs.get(digest).await,
    }
}

fn open(runtime: &Runtime, data: Data, code: &Compiled, memory: Option<&Compiled>) -> Result<Result<Loaded, String>> {
    runtime.load(data, |engine| {
        // SAFETY: see `Compiled::open`.
        let component = unsafe {
            code.open(|path| Component::deserialize_file(engine, path), |bytes| Component::deserialize(engine, bytes))?
        };
        Ok(Parts { component, memory: memory.map(|memory| open_memory(engine, memory)).transpose()? })
    })
}

fn open_memory(engine: &Engine, memory: &Compiled) -> wasmtime::Result<Module> {
    // SAFETY: see `Compiled::open`.
    unsafe { memory.open(|path| Module::deserialize_file(engine, path), |bytes| Module::deserialize(engine, bytes)) }
}

/// A component's share of [`LOADED_BYTES`]: its size, or more if descriptors would run out first.
fn weight(component: &Component) -> usize {
    let image = component.image_range();
    let memories = component.resources_required().map_or(1, |needs| needs.num_memories.max(1)) as usize;
    (image.end.addr() - image.start.addr()).max(weight_of_memories(memories))
}

fn weight_of_memories(count: usize) -> usize {
    // Each memory can hold two descriptors open, and connections may take half of all.
    count * (LOADED_BYTES / (os::descriptor_limit() / 5).clamp(1, LOADED_MEMORIES))
}
