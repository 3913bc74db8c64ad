//! What is costly to work out again: compiled code, descriptions and prepared scripts.
//!
//! Each entry is a file that ends in a checksum, in a folder that only its user can reach, since the host runs
//! what it finds there. Anything that goes wrong is a miss. With no usable folder, entries stay in memory.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Digest;
use crate::model::lru::Lru;
use crate::sandbox::blocking;
use crate::system::os;

const FOLDER_BYTES: u64 = 2 << 30;
const MEMORY_BYTES: usize = 128 << 20;
/// On average. Chance decides, since measuring a full folder takes far longer than a short process does.
const BYTES_BETWEEN_TRIMS: u64 = 32 << 20;
const BLOCK_BYTES: u64 = 4096;
/// An entry's modification time stands for its last use, to within this.
const USE_PRECISION: Duration = Duration::from_hours(1);

/// The tenant whose upload an entry was made of, as a number that no other tenant of any store has.
pub(crate) type Owner = u64;

impl<T> Lru<(T, Option<Owner>)> {
    pub(crate) fn remove_owned_by(&mut self, owners: &HashSet<Owner>) -> Vec<(T, Option<Owner>)> {
        self.remove_where(|(_, owner)| owner.is_some_and(|owner| owners.contains(&owner)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Key {
    digest: Digest,
    owner: Option<Owner>,
}

impl Key {
    /// `inputs` is all that the entry depends on, beside the host's version.
    pub(crate) fn new(kind: &str, inputs: &impl Serialize) -> Self {
        let inputs = postcard::to_stdvec(&(env!("CARGO_PKG_VERSION"), kind, inputs)).expect("inputs are plain data");
        Self { digest: Digest::of(&inputs), owner: None }
    }

    pub(crate) fn owned_by(self, owner: Option<Owner>) -> Self {
        Self { owner, ..self }
    }

    fn file_name(self) -> String {
        self.owner.map_or_else(|| self.digest.to_string(), |owner| format!("{owner}-{}", self.digest))
    }

    /// Covers the key too, so that a good entry under the wrong name fails.
    fn checksum(self) -> blake3::Hasher {
        blake3::Hasher::new_keyed(&self.digest.0)
    }
}

#[derive(Clone)]
pub(super) enum Compiled {
    File(PathBuf),
    Bytes(Bytes),
}

impl Compiled {
    /// What `map` and `read` are given is safe to run: it is the output of our own compiler, either fresh or from a
    /// private folder with its checksum intact. A file there is only ever replaced or removed, never changed.
    pub(super) fn open<T>(
        &self,
        map: impl Fn(&Path) -> wasmtime::Result<T>,
        read: impl Fn(&[u8]) -> wasmtime::Result<T>,
    ) -> wasmtime::Result<T> {
        match self {
            // On a `noexec` mount a file cannot be mapped as code, but it can be read.
            Self::File(path) => map(path).or_else(|_| read(&fs::read(path)?)),
            Self::Bytes(bytes) => read(bytes),
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::File(path) => fs::metadata(path).map_or(0, |about| about.len() as usize),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

pub(crate) struct Cache {
    wanted: Option<PathBuf>,
    folder: OnceLock<Option<PathBuf>>,
    memory: Mutex<Lru<(Bytes, Option<Owner>)>>,
    purged: Mutex<HashSet<Owner>>,
}

impl Cache {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        Self {
            wanted: folder.map(|folder| folder.join("compiled")),
            folder: OnceLock::new(),
            memory: Mutex::new(Lru::new(MEMORY_BYTES)),
            purged: Mutex::default(),
        }
    }

    fn folder(&self) -> Option<&Path> {
        let usable = |folder: &PathBuf| {
            let warn = |error: &io::Error| tracing::warn!("not keeping compiled code in {}: {error}", folder.display());
            os::private_folder(folder).inspect_err(warn).is_ok()
        };
        self.folder.get_or_init(|| self.wanted.clone().filter(usable)).as_deref()
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        if let Some((bytes, _)) = self.memory.lock().get(&key.digest) {
            return postcard::from_bytes(&bytes).ok();
        }
        let mut bytes = Vec::new();
        self.verify(key, |part| bytes.extend_from_slice(part))?;
        postcard::from_bytes(&bytes).ok()
    }

    pub(crate) async fn write(self: &Arc<Self>, key: Key, value: &impl Serialize) {
        let (cache, bytes) = (self.clone(), postcard::to_stdvec(value).expect("entries are plain data"));
        let _ = blocking(move || cache.keep(key, bytes.into())).await;
    }

    /// A file is left to be mapped, which shares its pages between processes. wasmtime ignores the checksum.
    pub(super) fn compiled(&self, key: Key) -> Option<Compiled> {
        let in_memory = self.memory.lock().get(&key.digest);
        in_memory.map(|(bytes, _)| Compiled::Bytes(bytes)).or_else(|| self.verify(key, |_| ()).map(Compiled::File))
    }

    /// Passes an entry's content to `each`, and gives its path if it proves whole.
    fn verify(&self, key: Key, mut each: impl FnMut(&[u8])) -> Option<PathBuf> {
        let path = self.folder()?.join(key.file_name());
        let mut file = File::open(&path).ok()?;
        let about = file.metadata().ok()?;
        let mut left = usize::try_from(about.len()).ok()?.checked_sub(blake3::OUT_LEN)?;
        let (mut checksum, mut buffer) = (key.checksum(), vec![0; left.min(64 << 10)]);
        while left > 0 {
            let part = &mut buffer[..left.min(64 << 10)];
            file.read_exact(part).ok()?;
            checksum.update(part);
            each(part);
            left -= part.len();
        }
        let mut expected = [0; blake3::OUT_LEN];
        file.read_exact(&mut expected).ok()?;
        if about.modified().ok()?.elapsed().is_ok_and(|age| age > USE_PRECISION) {
            let _ = file.set_modified(SystemTime::now());
        }
        (checksum.finalize() == expected).then_some(path)
    }

    pub(super) fn keep(&self, key: Key, bytes: Bytes) {
        let saved = self.folder().map(|folder| self.save(folder, key, &bytes));
        if let Some(Err(error)) = &saved {
            tracing::warn!("could not add to the cache of compiled code: {error}");
        }
        if !matches!(saved, Some(Ok(()))) {
            let weight = bytes.len();
            self.memory.lock().insert(key.digest, (bytes, key.owner), weight);
        }
    }

    fn save(&self, folder: &Path, key: Key, bytes: &[u8]) -> io::Result<()> {
        // People empty their caches while hosts run.
        os::private_folder(folder)?;
        let size = BLOCK_BYTES.max(bytes.len() as u64);
        if rand::random_range(0..BYTES_BETWEEN_TRIMS) < size {
            trim(folder, FOLDER_BYTES.saturating_sub(size + BYTES_BETWEEN_TRIMS))?;
        }
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.write_all(key.checksum().update(bytes).finalize().as_bytes())?;
        // The lock is held until the file is in place, so that a purge either finds the file or prevents it.
        let purged = self.purged.lock();
        if !key.owner.is_some_and(|owner| purged.contains(&owner)) {
            file.persist(folder.join(key.file_name()))?;
        }
        Ok(())
    }

    /// Removes these owners' entries, and saves no more files for them: a compilation may still be under way.
    pub(super) fn purge(&self, owners: &HashSet<Owner>) {
        self.memory.lock().remove_owned_by(owners);
        if owners.is_subset(&self.purged.lock()) {
            return;
        }
        self.purged.lock().extend(owners);
        for file in self.folder().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten() {
            if owner_of(&file).is_some_and(|owner| owners.contains(&owner)) {
                let _ = fs::remove_file(file.path());
            }
        }
    }
}

fn owner_of(file: &fs::DirEntry) -> Option<Owner> {
    file.file_name().to_str()?.split_once('-')?.0.parse().ok()
}

/// Keeps the most recently used files that fit in `room`.
fn trim(folder: &Path, room: u64) -> io::Result<()> {
    let about = |entry: fs::DirEntry| {
        let about = entry.metadata().ok()?;
        Some((about.modified().ok()?, about.len().max(BLOCK_BYTES), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(about).collect();
    files.sort_unstable();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > room {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    async fn cache_with(home: &Path, names: &[&str]) {
        let cache = Arc::new(Cache::new(Some(home.into())));
        for name in names {
            cache.write(Key::new("test", name), name).await;
        }
    }

    fn read(home: &Path, name: &str) -> Option<String> {
        Cache::new(Some(home.into())).read(Key::new("test", &name))
    }

    fn file(home: &Path, name: &str) -> PathBuf {
        home.join("compiled").join(Key::new("test", &name).file_name())
    }

    #[tokio::test]
    async fn a_good_entry_under_another_name_is_a_miss() {
        let home = tempfile::tempdir().unwrap();
        cache_with(home.path(), &["a"]).await;
        fs::copy(file(home.path(), "a"), file(home.path(), "b")).unwrap();
        assert_eq!((read(home.path(), "a"), read(home.path(), "b")), (Some("a".into()), None));
    }

    #[tokio::test]
    async fn a_folder_that_others_could_write_to_is_not_trusted() {
        let home = tempfile::tempdir().unwrap();
        cache_with(home.path(), &["a"]).await;
        let folder = home.path().join("compiled");
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert_eq!(read(home.path(), "a"), None);
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }

    #[tokio::test]
    async fn nothing_is_saved_for_an_owner_after_its_purge() {
        let home = tempfile::tempdir().unwrap();
        let (cache, key) = (Arc::new(Cache::new(Some(home.path().into()))), Key::new("test", &()).owned_by(Some(7)));
        cache.purge(&[7].into());
        cache.write(key, &"late").await;
        assert_eq!(fs::read_dir(home.path().join("compiled")).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn a_purge_reaches_what_is_kept_in_memory() {
        let (cache, key) = (Arc::new(Cache::new(None)), |owner: Owner| Key::new("test", &owner).owned_by(Some(owner)));
        for owner in [7, 8] {
            cache.write(key(owner), &owner).await;
        }
        cache.purge(&[7].into());
        assert_eq!([7, 8].map(|owner| cache.read::<Owner>(key(owner))), [None, Some(8)]);
    }

    #[tokio::test]
    async fn trimming_keeps_what_was_used_last() {
        let home = tempfile::tempdir().unwrap();
        cache_with(home.path(), &["used", "unused"]).await;
        for (name, days) in [("used", 2), ("unused", 1)] {
            let then = SystemTime::now() - Duration::from_hours(24 * days);
            File::open(file(home.path(), name)).unwrap().set_modified(then).unwrap();
        }
        read(home.path(), "used").unwrap();
        trim(&home.path().join("compiled"), BLOCK_BYTES).unwrap();
        assert_eq!((read(home.path(), "used").is_some(), read(home.path(), "unused").is_some()), (true, false));
    }
}
