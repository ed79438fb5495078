//! The life of the watched process: start, fork, signals, exit, and starting the reporter.

mod abort;
mod crash;
mod descriptors;
mod end;
mod entry;
mod exec;
mod folder;
pub mod fork;
mod helper;
mod host_memory;
mod identity;
mod lineage;
pub mod reporter;
mod settings;
mod signal_hooks;
mod signals;
pub mod stacks;
pub mod start;
mod stderr;
mod truncation;
mod warnings;
pub mod watcher;

use crate::thread::Thread;
use gpuleak_recording::hint::rarely;
use std::ffi::c_int;

/// Puts `errno` back when dropped.
pub struct SavedErrno(*mut c_int, c_int);

impl SavedErrno {
    #[inline]
    pub fn new() -> Self {
        // SAFETY: every thread has an errno.
        unsafe {
            let errno = libc::__errno_location();
            Self(errno, *errno)
        }
    }

    /// The same, without a call into the C library after the first.
    #[inline(always)]
    pub fn of(thread: &Thread) -> Self {
        // SAFETY: it is this thread's errno, which never moves.
        unsafe {
            if rarely(thread.errno.get().is_null()) {
                thread.errno.set(libc::__errno_location());
            }
            Self(thread.errno.get(), *thread.errno.get())
        }
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this on the thread it came from.
        unsafe { *self.0 = self.1 };
    }
}

/// Blocks every signal on this thread until dropped.
struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    fn new() -> Self {
        // SAFETY: both sets are valid, and all zeros is an empty one.
        unsafe {
            let (mut all, mut old) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
            Self(old)
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: restores the mask that `new` saved.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// The set that holds `signals`.
fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: all zeros is an empty set.
    let mut set = unsafe { std::mem::zeroed() };
    for &signal in signals {
        // SAFETY: the set is valid.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

/// Fresh zeroed pages, without `malloc`.
pub fn map_anonymous(bytes: usize) -> Option<*mut u8> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let pages = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
    (pages != libc::MAP_FAILED).then_some(pages.cast())
}
