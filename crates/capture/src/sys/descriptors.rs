//! Descriptors belong to the program, which may close any of them at any time and use the number again.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::path::PathBuf;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// gpuleak's descriptors start here, out of the way of programs that expect the low numbers.
const LOWEST_KEPT: c_int = 200;

/// A file's device and inode.
pub type Identity = (u64, u64);

/// The identity of the file that `stat` describes. Safe in a signal handler.
pub fn identity_by(stat: impl FnOnce(&mut libc::stat) -> c_int) -> Option<Identity> {
    // SAFETY: all zeros is a valid `stat`.
    let mut status = unsafe { std::mem::zeroed() };
    (stat(&mut status) == 0).then_some((status.st_dev, status.st_ino))
}

pub fn identity_of(fd: c_int) -> Option<Identity> {
    // SAFETY: the status is valid for writes.
    identity_by(|status| unsafe { libc::fstat(fd, status) })
}

pub fn close(fd: c_int) {
    // SAFETY: takes no pointers. A raw call, as glibc's is a cancellation point.
    unsafe { libc::syscall(libc::SYS_close, fd) };
}

/// Leaves the table that a helper shares with the program for one with only `kept` in it. Unlike a copy of the whole
/// table, that keeps no port or lock taken while the helper waits for a core. False if `close_range` is missing (before
/// Linux 5.9) or a seccomp profile refuses it.
pub fn unshare_all_but(kept: &[Option<c_int>]) -> bool {
    // SAFETY: takes no pointers, and closes nothing in the shared table.
    let close_range = |first: c_int, last: c_int| unsafe {
        first > last || libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) == 0
    };
    let mut last = c_int::MAX;
    loop {
        let below = kept.iter().flatten().copied().filter(|&fd| fd <= last).max();
        let is_closed = close_range(below.map_or(0, |fd| fd + 1), last);
        match below {
            Some(fd) if is_closed => last = fd - 1,
            // Only the first `close_range` unshares the table, so a later failure still counts as success.
            _ => return is_closed || last != c_int::MAX,
        }
    }
}

/// Visits this thread's descriptors, without the heap. False if `/proc` does not list them.
fn for_each_open(visit: impl Fn(c_int)) -> bool {
    const LENGTH_AT: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME_AT: usize = std::mem::offset_of!(libc::dirent64, d_name);
    let flags = libc::O_RDONLY | libc::O_DIRECTORY;
    // SAFETY: the path is a C string.
    let list = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, c"/proc/thread-self/fd".as_ptr(), flags) };
    let (list, mut buffer) = (list as c_int, [0u8; 4096]);
    loop {
        // SAFETY: the buffer is as long as stated.
        let length = unsafe { libc::syscall(libc::SYS_getdents64, list, buffer.as_mut_ptr(), buffer.len()) };
        if length <= 0 {
            close(list);
            return length == 0;
        }
        let mut entries = &buffer[..length as usize];
        while let Some(name) = entries.get(NAME_AT..).and_then(|name| CStr::from_bytes_until_nul(name).ok()) {
            let fd = name.to_str().ok().and_then(|name| name.parse().ok());
            fd.filter(|&fd| fd != list).into_iter().for_each(&visit);
            let entry_bytes = usize::from(u16::from_ne_bytes([entries[LENGTH_AT], entries[LENGTH_AT + 1]]));
            entries = entries.get(entry_bytes.max(1)..).unwrap_or_default();
        }
    }
}

/// Closes descriptors one by one. Only for a helper that has a copy of the program's table.
pub fn close_all_but(kept: &[Option<c_int>]) {
    /// The kernel's default ceiling. Some containers set a limit a thousand times as high.
    const MOST_TRIED: libc::rlim_t = 1 << 20;
    const LOW: c_int = 64;
    let close_unless_kept = |fd| {
        if !kept.contains(&Some(fd)) {
            close(fd);
        }
    };
    // Closing the low numbers blindly is quicker than listing them, and frees a descriptor for opening the list.
    (0..LOW).for_each(close_unless_kept);
    if !for_each_open(close_unless_kept) {
        let mut limit = libc::rlimit { rlim_cur: MOST_TRIED, rlim_max: MOST_TRIED };
        // SAFETY: `limit` is valid for writes.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        (LOW..limit.rlim_max.min(MOST_TRIED) as c_int).for_each(close_unless_kept);
    }
}

/// A descriptor that is used and closed only while it still refers to our file.
pub struct OwnDescriptor {
    fd: AtomicI32,
    pub identity: Identity,
}

impl OwnDescriptor {
    pub fn new(file: File) -> Option<Self> {
        let identity = identity_of(file.as_raw_fd())?;
        // SAFETY: takes no pointers.
        let high = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LOWEST_KEPT) };
        Some(Self { fd: AtomicI32::new(if high >= 0 { high } else { file.into_raw_fd() }), identity })
    }

    pub fn fd(&self) -> Option<c_int> {
        Some(self.fd.load(Relaxed)).filter(|&fd| identity_of(fd) == Some(self.identity))
    }

    pub fn close(&self) {
        self.fd().filter(|&fd| self.fd.swap(-1, Relaxed) == fd).into_iter().for_each(close);
    }
}

impl Drop for OwnDescriptor {
    fn drop(&mut self) {
        self.close();
    }
}

/// A kernel's file that is read again and again. Opening it each time could take the number that the program has just
/// freed for a file of its own, and closing it could close that file.
pub struct Polled {
    path: PathBuf,
    kept: Option<OwnDescriptor>,
}

impl Polled {
    pub fn open(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { kept: File::open(&path).ok().and_then(OwnDescriptor::new), path }
    }

    /// Closes the file until the next read.
    pub fn close(&mut self) {
        self.kept = None;
    }

    pub fn read(&mut self) -> Option<String> {
        const MAX_BYTES: usize = 16 << 10;
        if self.kept.as_ref().and_then(OwnDescriptor::fd).is_none() {
            // The new descriptor may get the old one's number, so drop the old one first.
            self.kept = None;
            *self = Self::open(std::mem::take(&mut self.path));
        }
        let mut bytes = vec![0u8; MAX_BYTES];
        // SAFETY: the buffer is as long as stated. `pread` would leave even a file of the program's as it is.
        let length =
            unsafe { libc::pread(self.kept.as_ref()?.fd.load(Relaxed), bytes.as_mut_ptr().cast(), MAX_BYTES, 0) };
        Some(String::from_utf8_lossy(&bytes[..usize::try_from(length).ok()?]).into_owned())
    }
}
