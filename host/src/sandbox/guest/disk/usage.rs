//! How much some folders hold: what was last measured, plus all that steps have added since.
//!
//! Nothing is subtracted when a step frees space. The sum is only ever too high, so it is measured anew before a step
//! is refused.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What each file, folder and link counts for beside its length, so that empty ones are limited too.
pub(super) const ENTRY_BYTES: u64 = 4096;
/// How long a measurement serves. For that long, what other programs add goes uncounted.
const FRESH: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Usage {
    folders: Vec<PathBuf>,
    bytes: AtomicU64,
    /// Locked during a measurement.
    measured_at: tokio::sync::Mutex<Option<Instant>>,
    /// An open file takes space even after it has been removed.
    opened: Mutex<Vec<Weak<File>>>,
}

impl Usage {
    /// Shared by all executions in the process that write to the same folders.
    pub(super) fn of(mut folders: Vec<PathBuf>) -> Arc<Self> {
        static ALL: LazyLock<Mutex<HashMap<Vec<PathBuf>, Arc<Usage>>>> = LazyLock::new(Mutex::default);
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        ALL.lock().entry(folders.clone()).or_insert_with(|| Arc::new(Self { folders, ..Self::default() })).clone()
    }

    pub(super) fn note_open(&self, file: &Arc<File>) {
        let mut opened = self.opened.lock();
        opened.retain(|file| file.strong_count() > 0);
        opened.push(Arc::downgrade(file));
    }

    /// Counts `bytes` more, unless the sum would then pass `limit`.
    pub(super) fn try_add(&self, bytes: u64, limit: u64) -> bool {
        let add = |sum: u64| sum.checked_add(bytes).filter(|sum| *sum <= limit);
        bytes == 0 || self.bytes.fetch_update(SeqCst, SeqCst, add).is_ok()
    }

    /// As [`Self::try_add`], but measures first if the sum is stale, or stands in the way.
    pub(super) async fn add(self: &Arc<Self>, bytes: u64, limit: u64) -> io::Result<bool> {
        let mut measured_at = self.measured_at.lock().await;
        if measured_at.is_some_and(|at| at.elapsed() < FRESH) && self.try_add(bytes, limit) {
            return Ok(true);
        }
        let (usage, before) = (self.clone(), self.bytes.load(SeqCst));
        let measured = wasmtime_wasi::runtime::spawn_blocking(move || usage.measure()).await?;
        // What was added meanwhile stays counted.
        self.bytes.update(SeqCst, SeqCst, |sum| measured.saturating_add(sum - before));
        *measured_at = Some(Instant::now());
        Ok(self.try_add(bytes, limit))
    }

    fn measure(&self) -> io::Result<u64> {
        let opened: Vec<_> = self.opened.lock().iter().filter_map(Weak::upgrade).collect();
        let removed = opened.iter().filter_map(|file| file.metadata().ok()).filter(|about| about.nlink() == 0);
        let removed: HashMap<_, _> = removed.map(|about| ((about.dev(), about.ino()), about.len())).collect();
        let (mut sum, mut pending) = (removed.into_values().fold(0, u64::saturating_add), self.folders.clone());
        while let Some(folder) = pending.pop() {
            let entries = match fs::read_dir(folder) {
                // The first has just been removed, and no step can have written to the second.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                entries => entries?,
            };
            for (about, entry) in entries.flatten().filter_map(|entry| Some((entry.metadata().ok()?, entry))) {
                sum = sum.saturating_add(ENTRY_BYTES + if about.is_file() { about.len() } else { 0 });
                pending.extend(about.is_dir().then(|| entry.path()));
            }
        }
        Ok(sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_entry_counts_once_and_a_removed_file_until_it_is_closed() {
        let folder = tempfile::tempdir().unwrap();
        let (inner, path) = (folder.path().join("inner"), folder.path().join("inner/file"));
        fs::create_dir(&inner).unwrap();
        let file = Arc::new(File::create(&path).unwrap());
        file.set_len(100_000).unwrap();
        let usage = Usage::of(vec![inner, folder.path().into()]);
        usage.note_open(&file);
        assert_eq!(usage.measure().unwrap(), 100_000 + 2 * ENTRY_BYTES);

        fs::remove_file(path).unwrap();
        assert!(!usage.add(1, 100_000).await.unwrap());
        drop(file);
        assert!(usage.add(1, 100_000).await.unwrap());
    }
}
