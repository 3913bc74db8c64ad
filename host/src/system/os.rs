//! What the host asks of the operating system. Off Linux, some of it goes unanswered.
//! All other modules need only Unix.

use std::ffi::c_void;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Resource, geteuid, getrlimit};
use rustix::time::{ClockId, clock_gettime};

/// Lets the host's other threads go first, while leaving this one and its children about a quarter of a busy core.
pub(crate) fn lower_priority() {
    // Elsewhere this would lower the whole process.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}

/// Ends each connection of this listener whose client has read nothing for that long.
#[cfg(feature = "server")]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux has the option"))]
pub(crate) fn end_stalled_connections(listener: &tokio::net::TcpListener, after: Duration) {
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(listener).set_tcp_user_timeout(Some(after));
}

pub(crate) fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub(crate) fn process_cpu() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The bytes that this process has in memory. `None` off Linux.
pub(crate) fn resident_memory() -> Option<u64> {
    resident_and_mapped().map(|(resident, _)| resident)
}

/// As [`resident_memory`], without mapped files, which the system can drop.
pub(crate) fn private_memory() -> Option<u64> {
    resident_and_mapped().map(|(resident, mapped)| resident.saturating_sub(mapped))
}

fn resident_and_mapped() -> Option<(u64, u64)> {
    // Opening it takes far longer than reading it, and must not fail once descriptors have run out.
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
    let (mut bytes, page) = ([0; 256], rustix::param::page_size() as u64);
    let length = FILE.as_ref()?.read_at(&mut bytes, 0).ok()?;
    let text = str::from_utf8(&bytes[..length]).ok()?;
    let mut pages = text.split(' ').skip(1).map(|pages| pages.parse::<u64>().ok());
    Some((pages.next()?? * page, pages.next()?? * page))
}

/// Whether this process runs under `ulimit -v`.
pub(crate) fn has_address_limit() -> bool {
    getrlimit(Resource::As).current.is_some()
}

/// How many files and sockets this process may have open.
pub(crate) fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize
}

/// The path that starts this program again, if `address` lies in the program and not in a shared library.
#[cfg(target_os = "linux")]
pub(crate) fn program_holding(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: the call only reads what the kernel passed to the process.
    let entry_point = unsafe { libc::getauxval(libc::AT_ENTRY) } as *const c_void;
    // A program that is linked statically has no base for either.
    let [own, programs] = [address, entry_point].map(|address| object_holding(address).map(|it| it.dli_fbase));
    // This link leads to the running program even after an upgrade has replaced its file.
    Some(PathBuf::from("/proc/self/exe")).filter(|link| own == programs && link.exists())
}

/// The path that starts this program again, if `address` lies in the program and not in a shared library.
#[cfg(not(target_os = "linux"))]
pub(crate) fn program_holding(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: the loader keeps an object's name, which ends in NUL, for as long as the object is loaded.
    let name = unsafe { std::ffi::CStr::from_ptr(object_holding(address)?.dli_fname) };
    let program = fs::canonicalize(std::env::current_exe().ok()?).ok()?;
    (fs::canonicalize(name.to_str().ok()?).ok()? == program).then_some(program)
}

fn object_holding(address: *const c_void) -> Option<libc::Dl_info> {
    let mut object = std::mem::MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and has filled in `object` unless it returns 0.
    unsafe { (libc::dladdr(address, object.as_mut_ptr()) != 0).then(|| object.assume_init()) }
}

/// Makes sure that `path` is a folder which nobody else can have written to. One that others may write to is emptied.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    let create = || DirBuilder::new().recursive(true).mode(0o700).create(path);
    let found = fs::symlink_metadata(path).or_else(|_| create().and_then(|()| fs::symlink_metadata(path)))?;
    if !found.is_dir() || found.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it is not a folder of this user's"));
    }
    if found.mode() & 0o022 != 0 {
        fs::remove_dir_all(path)?;
        return create();
    }
    if found.mode() & 0o077 != 0 {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Has the command's allocator give its free memory back to the system.
pub(crate) fn trim_heap() {
    #[cfg(feature = "cli")]
    mimalloc::collect(true);
}

/// The machine's memory, or less where this process's cgroup or one above it says so.
pub(crate) fn allowed_memory() -> u64 {
    // SAFETY: the call takes no pointer.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let machine = u64::try_from(pages).map_or(u64::MAX / 2, |pages| pages * rustix::param::page_size() as u64);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine.min(cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).unwrap_or(machine))
}

/// `groups` has a line `ID:CONTROLLERS:PATH` for each hierarchy. That of version 2 names no controller.
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (folder, file) = match controllers {
            "" => (root.into(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(folder.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

pub(crate) fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn only_code_in_the_program_itself_can_be_started_again() {
        assert!(program_holding(process_cpu as *const _).is_some());
        // SAFETY: the call only reads what the kernel passed to the process.
        let kernels_shared_library = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        assert_eq!(program_holding(kernels_shared_library as *const _), None);
    }

    #[test]
    fn the_lowest_limit_of_a_cgroup_and_those_above_it_holds() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("a/memory.max", "700\n"), ("a/b/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "500\n")]
        {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        let limits = ["0::/a/b", "4:cpu:/a\n3:memory:/docker/f00", "0::/"].map(|it| cgroup_limit(root.path(), it));
        assert_eq!(limits, [Some(700), Some(500), None]);
    }
}
