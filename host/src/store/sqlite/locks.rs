//! Claims on runs, as locks that the operating system drops when their process dies.
//!
//! Each run id stands for one byte of an empty file beside the database. Taking a claim so writes nothing, and
//! a live host, even a stopped one, never loses it. The database's own file would not do: closing any
//! descriptor of it drops SQLite's locks.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use crate::model::hash::HashSet;
use parking_lot::Mutex;

use super::open::side_file;
use crate::Digest;

/// The byte that is held while the schema is made or migrated.
const SET_UP: i64 = 0;

/// The byte that every host holds while it has the store open. Those of runs are odd.
const PRESENCE: i64 = 2;

pub(super) struct Locks {
    file: File,
    /// To the operating system a file's own locks never conflict, so this host's are listed here.
    held: Mutex<HashSet<i64>>,
}

impl Locks {
    pub(super) fn open(database: &Path) -> io::Result<Self> {
        Ok(Self { file: side_file(database, "-lock")?, held: Mutex::default() })
    }

    pub(super) fn try_claim(&self, run: &str) -> io::Result<bool> {
        let byte = byte_of(run);
        if !self.held.lock().insert(byte) {
            return Ok(false);
        }
        let taken = self.try_lock(Lock::Exclusive, byte);
        if !matches!(taken, Ok(true)) {
            self.held.lock().remove(&byte);
        }
        taken
    }

    /// Shows that this host has the store open, with others or alone.
    pub(super) fn try_lock_presence(&self, lock: Lock) -> io::Result<bool> {
        self.try_lock(lock, PRESENCE)
    }

    fn try_lock(&self, lock: Lock, byte: i64) -> io::Result<bool> {
        match self.control(libc::F_OFD_SETLK, lock, byte) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
            locked => locked.map(|_| true),
        }
    }

    pub(super) fn release_all(&self) {
        for byte in self.held.lock().drain().chain([PRESENCE]) {
            let _ = self.control(libc::F_OFD_SETLK, Lock::Unlocked, byte);
        }
    }

    pub(super) fn release(&self, run: &str) {
        let byte = byte_of(run);
        // Unlocking fails only for want of kernel memory, and the lock then goes with the process.
        let _ = self.control(libc::F_OFD_SETLK, Lock::Unlocked, byte);
        self.held.lock().remove(&byte);
    }

    pub(super) fn is_claimed(&self, run: &str) -> bool {
        let byte = byte_of(run);
        self.held.lock().contains(&byte) || self.is_held_elsewhere(byte)
    }

    pub(super) fn is_being_set_up(&self) -> bool {
        self.is_held_elsewhere(SET_UP)
    }

    fn is_held_elsewhere(&self, byte: i64) -> bool {
        !matches!(self.control(libc::F_OFD_GETLK, Lock::Exclusive, byte), Ok(Lock::Unlocked))
    }

    /// Runs `work` while no other process does the same.
    pub(super) fn with_set_up_lock<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.control(libc::F_OFD_SETLKW, Lock::Exclusive, SET_UP)?;
        let result = work();
        self.control(libc::F_OFD_SETLK, Lock::Unlocked, SET_UP)?;
        Ok(result)
    }

    /// Returns the kind of lock that the call left in its argument.
    fn control(&self, command: libc::c_int, lock: Lock, byte: i64) -> io::Result<Lock> {
        let kind = match lock {
            Lock::Exclusive => libc::F_WRLCK,
            Lock::Shared => libc::F_RDLCK,
            Lock::Unlocked => libc::F_UNLCK,
        };
        let mut range =
            libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: byte, l_len: 1, l_pid: 0 };
        // SAFETY: the descriptor is open, and these commands take a pointer to a `flock`, which outlives the call.
        if unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut range) } == -1 {
            return Err(io::Error::last_os_error());
        }
        Ok(if range.l_type == libc::F_UNLCK as libc::c_short { Lock::Unlocked } else { Lock::Exclusive })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lock {
    Exclusive,
    Shared,
    Unlocked,
}

/// Two ids that collide on one of these 2^61 bytes would only wait for each other.
fn byte_of(run: &str) -> i64 {
    (u64::from_le_bytes(Digest::of(run.as_bytes()).prefix()) >> 2 | 1) as i64
}
