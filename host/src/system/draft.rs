//! Files that get their name only once they are whole and on disk.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that is being written. Only its user can read it, and dropping it leaves nothing behind.
pub(crate) struct Draft {
    pub(crate) file: NamedTempFile,
    to: PathBuf,
}

impl Draft {
    pub(crate) fn of(to: &Path) -> io::Result<Self> {
        Ok(Self { file: NamedTempFile::new_in(folder_of(to))?, to: to.into() })
    }

    /// Takes the place of any file of its name.
    #[cfg(any(feature = "cli", feature = "oci"))]
    pub(crate) fn replace(self) -> io::Result<()> {
        self.finish(|file, to| Ok(file.persist(to)?))
    }

    /// Fails with `AlreadyExists` if a file has its name.
    pub(crate) fn create(self) -> io::Result<()> {
        self.finish(|file, to| Ok(file.persist_noclobber(to)?))
    }

    fn finish(self, name: impl FnOnce(NamedTempFile, &Path) -> io::Result<File>) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        name(self.file, &self.to)?;
        File::open(folder_of(&self.to))?.sync_all()
    }
}

/// Makes the folders above a file that are missing, for their user alone.
pub(crate) fn make_room_for(file: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder_of(file))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
