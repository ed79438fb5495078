//! The life of the watched process: start, fork, signals, exit, and starting the reporter.

mod abort;
mod background;
pub mod bus_errors;
mod crash;
pub mod deletion;
mod descriptors;
mod end;
mod entry;
mod exec;
mod first_process;
mod folder;
pub mod fork;
mod helper;
mod host_memory;
mod identity;
mod lineage;
mod mask_hooks;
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
use gpuleak_linux::hint::rarely;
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

/// Changes this thread's signal mask, and returns the one before. A raw call, which gpuleak's own hooks do not see.
fn change_mask(how: c_int, set: &libc::sigset_t) -> u64 {
    let mut old = 0u64;
    // SAFETY: the kernel's 64 signals are one word, and that is the first of the set.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, set, &mut old, size_of::<u64>()) };
    old
}

/// Blocks every signal on this thread until dropped.
struct SignalsBlocked(u64);

impl SignalsBlocked {
    fn new() -> Self {
        let mut all = signal_set(&[]);
        // SAFETY: the set is valid. glibc leaves out the two signals that it needs itself.
        unsafe { libc::sigfillset(&mut all) };
        Self(change_mask(libc::SIG_BLOCK, &all))
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: restores the mask that `new` saved.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &self.0, 0usize, size_of::<u64>()) };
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
