//! The files of a load as the file system that the resolver sees. It has no other way to the disk.

use std::collections::HashMap;
use std::io;
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use oxc_resolver::{FileMetadata, FileSystem, ResolveError};
use parking_lot::Mutex;

use super::manifest::Manifest;
use crate::workflow::Source;
use crate::workflow::source::{Entry, Files, relative, resolve};

/// About how many bytes the resolver may keep for one load. It forgets no path that it has tried.
const BUDGET: usize = 256 << 20;
const PATH_OVERHEAD: usize = 256;
/// How much larger a `package.json` may be once it is parsed.
const PARSED_FACTOR: usize = 16;

/// The resolver needs absolute paths. The workflow's folder is put deep in made-up ones, which stand for its parents.
static FOLDER: LazyLock<String> = LazyLock::new(|| "/^".repeat(32));

pub(super) fn path_of(name: &str) -> PathBuf {
    resolve(&format!("{}/", *FOLDER), name).into()
}

pub(super) fn name_of(path: &Path) -> String {
    if path.starts_with("/^") { relative(Path::new(&*FOLDER), path) } else { path.to_string_lossy().into() }
}

#[derive(Clone)]
pub(super) struct Tree(Arc<Shared>);

struct Shared {
    files: Arc<Files>,
    spent: AtomicUsize,
    /// By the name of the file, which need not exist.
    manifests: Mutex<HashMap<String, Option<Arc<Manifest>>>>,
}

impl Tree {
    pub(super) fn over(files: Arc<Files>) -> Self {
        Self(Arc::new(Shared { files, spent: AtomicUsize::new(0), manifests: Mutex::default() }))
    }

    pub(super) fn charge(&self, bytes: usize) -> Result<(), String> {
        let spent = self.0.spent.fetch_add(bytes + PATH_OVERHEAD, Ordering::Relaxed) + bytes;
        if spent > BUDGET { Err("the workflow's scripts import too many files; import less".into()) } else { Ok(()) }
    }

    /// The `package.json` files above a file, from the nearest to that of its package.
    pub(super) fn manifests(&self, name: &str) -> impl Iterator<Item = Arc<Manifest>> {
        let folders = folders_above(name).take_while(|folder| !folder.ends_with("node_modules"));
        folders.filter_map(|folder| self.manifest(&folder.join("package.json")))
    }

    pub(super) fn is_installed(&self, importer: &str, package: &str) -> bool {
        let inside = format!("node_modules/{package}/package.json");
        folders_above(importer).any(|folder| self.manifest(&folder.join(&inside)).is_some())
    }

    fn manifest(&self, path: &Path) -> Option<Arc<Manifest>> {
        let name = self.0.files.follow_links(&name_of(path));
        let mut manifests = self.0.manifests.lock();
        let read = |name: &String| {
            self.charge(name.len()).ok()?;
            let text = self.0.files.any_text(name).ok()?;
            self.charge(text.len() * PARSED_FACTOR).ok()?;
            Manifest::parse(&text).map(Arc::new)
        };
        manifests.entry(name).or_insert_with_key(read).clone()
    }
}

fn folders_above(name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    successors(Some(path_of(name)), |path| path.parent().map(Path::to_owned)).skip(1)
}

impl FileSystem for Tree {
    fn new() -> Self {
        Self::over(Arc::new(Files::new(&Source::memory("", ""))))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.read_to_string(path).map(String::into_bytes)
    }

    /// The resolver only reads `package.json`. It would pass over one that cannot be read, but reports a broken one.
    fn read_to_string(&self, path: &Path) -> io::Result<String> {
        let text = self.0.files.any_text(&self.0.files.follow_links(&name_of(path))).map_err(io::Error::other)?;
        let is_usable = self.charge(text.len() * PARSED_FACTOR).is_ok() && self.manifest(path).is_some();
        Ok(if is_usable { text } else { "{".into() })
    }

    fn metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        self.charge(path.as_os_str().len()).map_err(io::Error::other)?;
        let entry = self.0.files.entry_at(&self.0.files.follow_links(&name_of(path))).ok_or(io::ErrorKind::NotFound)?;
        Ok(FileMetadata::new(entry == Entry::File, entry == Entry::Folder, false))
    }

    fn symlink_metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        self.metadata(path)
    }

    fn read_link(&self, _: &Path) -> Result<PathBuf, ResolveError> {
        Err(io::Error::from(io::ErrorKind::InvalidInput).into())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}
