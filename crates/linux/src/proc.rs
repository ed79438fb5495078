//! Reading `/proc`. A `folder` is a process's or a thread's there, such as `/proc/self`.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The calling process's folder.
pub const SELF: &str = "/proc/self";

/// The flag of a process that was forked, and has not called `exec` since.
pub const PF_FORKNOEXEC: u64 = 0x40;

/// A process's folder.
pub fn folder_of(pid: u32) -> PathBuf {
    format!("/proc/{pid}").into()
}

/// The ids of all the processes that can be seen.
pub fn pids() -> std::io::Result<impl Iterator<Item = u32>> {
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

/// A file's text, decoded lossily, since process and file names in it may be any bytes.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// A number from a file of lines such as `Tgid: 7`.
pub fn field(path: impl AsRef<Path>, name: &str) -> Option<u64> {
    text(path)?.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
}

/// The id of the process that a thread belongs to.
pub fn process_of(tid: u32) -> u32 {
    field(folder_of(tid).join("status"), "Tgid").map_or(tid, |pid| pid as u32)
}

/// The environment that a process was started with.
pub struct Environment(String);

impl Environment {
    /// Empty if it may not be read.
    pub fn read(folder: &Path) -> Self {
        Self(text(folder.join("environ")).unwrap_or_default())
    }

    /// A variable's value.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }
}

/// Some fields of a `stat` file, which proc(5) describes.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stat {
    pub pid: u32,
    pub name: String,
    pub state: char,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    pub flags: u64,
    /// The process's CPU time, plus that of the children that it has waited for.
    pub processor_ms: u64,
    /// In clock ticks since the machine started. It tells apart processes that had the same id.
    pub start_time: u64,
    pub stack_address: u64,
}

impl Stat {
    /// `None` if the process is gone.
    pub fn read(folder: &Path) -> Option<Self> {
        Self::parse(&text(folder.join("stat"))?)
    }

    /// Whether it was forked, and has not called `exec` since.
    pub fn is_plain_fork(&self) -> bool {
        self.flags & PF_FORKNOEXEC != 0
    }

    /// How long ago it started.
    pub fn age_ms(&self) -> Option<u64> {
        let uptime_seconds: f64 = text("/proc/uptime")?.split(' ').next()?.parse().ok()?;
        ((uptime_seconds * 1000.0) as u64).checked_sub(self.start_time * 10)
    }

    fn parse(text: &str) -> Option<Self> {
        // The name, in brackets, may hold anything.
        let (pid, rest) = text.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let field = |number: usize| rest.split(' ').nth(number - 3).and_then(|it| it.parse().ok()).unwrap_or(0u64);
        let [parent, group, session] = [4, 5, 6].map(|number| field(number) as u32);
        let [flags, start_time, stack_address] = [9, 22, 28].map(field);
        // On these architectures the kernel reports ticks of 10 ms, whatever its own are.
        let processor_ms = (14..=17).map(field).sum::<u64>() * 10;
        let (pid, name, state) = (pid.parse().ok()?, name.into(), rest.chars().next()?);
        Some(Self { pid, name, state, parent, group, session, flags, processor_ms, start_time, stack_address })
    }
}

/// A part of a process's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<usize>,
    /// Whether it is mapped as code.
    pub is_code: bool,
    /// Whether the process may write there.
    pub is_writable: bool,
    /// A file's absolute path, ending in ` (deleted)` if it was deleted or replaced. Else empty, or such as `[stack]`.
    pub path: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let (fields, path) = line.split_at(line.iter().position(|byte| b"/[".contains(byte)).unwrap_or(line.len()));
        let (range, rights) = std::str::from_utf8(fields).ok()?.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let (is_code, is_writable) = (rights.starts_with("r-x"), rights.starts_with("rw"));
        Some(Self { range, is_code, is_writable, path: OsStr::from_bytes(path).into() })
    }

    /// Whether it is of a file whose name starts with `prefix`.
    pub fn is_named(&self, prefix: &str) -> bool {
        self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }
}

/// All that a process has mapped, by address.
pub fn memory_map(folder: impl AsRef<Path>) -> std::io::Result<Vec<Mapping>> {
    Ok(std::fs::read(folder.as_ref().join("maps"))?.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
}

/// The mappings of files in a process's [`memory_map`]. Empty if that may not be read.
pub fn mappings(folder: impl AsRef<Path>) -> Vec<Mapping> {
    memory_map(folder).into_iter().flatten().filter(|mapping| mapping.path.is_absolute()).collect()
}

#[cfg(test)]
mod tests {
    use super::{Mapping, Stat};

    #[test]
    fn names_may_hold_brackets_and_spaces() {
        let stat = Stat::parse("7 (a) b (c) S 1 2 3 0 0 64").map(|it| (it.name, it.state, it.session, it.flags));
        assert_eq!(stat, Some(("a) b (c".into(), 'S', 3, 64)));
        let mapping = Mapping { range: 0x10..0x20, is_code: true, is_writable: false, path: "/a b/c.so".into() };
        assert_eq!(Mapping::parse(b"10-20 r-xp 0 fe:00 5   /a b/c.so"), Some(mapping));
        assert_eq!(
            Mapping::parse(b"10-20 rw-p 0 00:00 0 ").map(|it| (it.is_writable, it.path)),
            Some((true, "".into()))
        );
    }
}
