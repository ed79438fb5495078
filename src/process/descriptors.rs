//! Descriptors belong to the program, which may close any of them at any time and use the number again.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::path::PathBuf;

/// Out of the way of programs that expect the low numbers.
const LOWEST_KEPT: c_int = 200;

/// A file's device and inode.
pub type Identity = (u64, u64);

/// Of the file that `stat` describes. Safe in a signal handler.
pub fn identity_by(stat: impl FnOnce(&mut libc::stat) -> c_int) -> Option<Identity> {
    // SAFETY: all zeros is a valid `stat`.
    let mut status = unsafe { std::mem::zeroed() };
    (stat(&mut status) == 0).then_some((status.st_dev, status.st_ino))
}

pub fn identity_of(fd: c_int) -> Option<Identity> {
    // SAFETY: the status is valid for writes.
    identity_by(|status| unsafe { libc::fstat(fd, status) })
}

/// A descriptor that is used and closed only while it still refers to our file.
pub struct Kept {
    fd: c_int,
    pub identity: Identity,
}

impl Kept {
    pub fn new(file: File) -> Option<Self> {
        let identity = identity_of(file.as_raw_fd())?;
        // SAFETY: takes no pointers.
        let high = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LOWEST_KEPT) };
        Some(Self { fd: if high >= 0 { high } else { file.into_raw_fd() }, identity })
    }

    pub fn fd(&self) -> Option<c_int> {
        (identity_of(self.fd) == Some(self.identity)).then_some(self.fd)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: the descriptor is still ours.
        self.fd().map(|fd| unsafe { libc::close(fd) });
    }
}

/// A kernel's file that is read again and again. Opening it each time could take the number that the program has just
/// freed for a file of its own, and closing it could close that file.
pub struct Polled {
    path: PathBuf,
    kept: Option<Kept>,
}

impl Polled {
    pub fn open(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { kept: File::open(&path).ok().and_then(Kept::new), path }
    }

    pub fn read(&mut self) -> Option<String> {
        const MAX_BYTES: usize = 16 << 10;
        if self.kept.as_ref().and_then(Kept::fd).is_none() {
            // The new descriptor may get the old one's number, so that goes first.
            self.kept = None;
            *self = Self::open(std::mem::take(&mut self.path));
        }
        let mut bytes = vec![0u8; MAX_BYTES];
        // SAFETY: the buffer is as long as stated. `pread` would leave even a file of the program's as it is.
        let length = unsafe { libc::pread(self.kept.as_ref()?.fd, bytes.as_mut_ptr().cast(), MAX_BYTES, 0) };
        Some(String::from_utf8_lossy(&bytes[..usize::try_from(length).ok()?]).into_owned())
    }
}
