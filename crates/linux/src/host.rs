//! Facts about this machine.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;

fn first_line(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned())
}

/// This machine's name.
pub fn name() -> String {
    first_line("/proc/sys/kernel/hostname").unwrap_or_else(|| "unknown".into())
}

/// Identifies the running kernel. Containers on one machine share it, whatever they are called.
pub fn boot_id() -> Option<String> {
    first_line("/proc/sys/kernel/random/boot_id")
}

/// The time of day. Safe in a signal handler.
pub fn now_unix_ms() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// The user whose rights this process has.
pub fn user_id() -> u32 {
    // SAFETY: takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// Whether no process in this pid namespace has the id.
pub fn lacks_process(pid: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    let is_refused = |pid| unsafe { libc::kill(pid, 0) } != 0;
    i32::try_from(pid).is_ok_and(is_refused) && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

/// The inode number and birth time, which a rename keeps and a copy does not. Some file systems have no birth time.
pub fn inode_identity(file: &Metadata) -> [u64; 2] {
    let born = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    [file.ino(), born.map_or(0, |born| born.as_nanos() as u64)]
}

/// The numbers in a list such as `0-1,4`.
fn numbers_in(list: &str) -> Option<Vec<i32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<i32>().ok()?..=last.parse().ok()?)
    };
    Some(list.trim().split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The NUMA nodes that this process may take memory from.
pub fn memory_nodes() -> Vec<i32> {
    let status = crate::proc::text("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| numbers_in(line.strip_prefix("Mems_allowed_list:")?)).unwrap_or(vec![0])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_nodes_has_ranges() {
        assert_eq!(super::numbers_in("\t1-3,6\n"), Some(vec![1, 2, 3, 6]));
    }
}
