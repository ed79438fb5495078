//! The calling thread's signal mask.

use std::ffi::c_int;

/// Changes this thread's signal mask, and returns the one before. A raw call, which gpuleak's own hooks do not see.
pub fn change_mask(how: c_int, set: &libc::sigset_t) -> u64 {
    let mut old = 0u64;
    // SAFETY: the kernel's 64 signals are one word, and that is the first of the set.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, set, &mut old, size_of::<u64>()) };
    old
}

/// Blocks every signal on this thread until dropped.
pub struct SignalsBlocked(u64);

impl SignalsBlocked {
    pub fn new() -> Self {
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
pub fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: all zeros is an empty set.
    let mut set = unsafe { std::mem::zeroed() };
    for &signal in signals {
        // SAFETY: the set is valid.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}
