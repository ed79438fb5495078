//! Setting a signal's action behind the program's back.

use super::lookup::Next;
use libc::sighandler_t;
use std::ffi::c_int;
use std::ptr::null;

pub const CRASHES: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];

/// glibc's own `sigaction`. A wrapper, such as the JVM's `libjsig`, would take our handler for the program's.
pub static GLIBC_SIGACTION: Next = Next::new(c"__sigaction");

pub type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

pub fn mask_of(action: &libc::sigaction) -> u64 {
    // SAFETY: the kernel's 64 signals are the set's first word.
    unsafe { (&raw const action.sa_mask).cast::<u64>().read() }
}

pub fn plain_action(handler: sighandler_t) -> libc::sigaction {
    // SAFETY: all zeros is the default action, with no flags and an empty mask.
    libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } }
}

/// Sets the action for `signal` behind the program's back, and returns the one before.
pub fn swap_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = plain_action(libc::SIG_ERR);
    // SAFETY: that is its signature, and both pointers come from references.
    unsafe {
        GLIBC_SIGACTION.get::<Sigaction>().map(|real| real(signal, new.map_or(null(), std::ptr::from_ref), &mut old))
    };
    old
}

pub fn set_handler(signal: c_int, handler: sighandler_t) {
    swap_action(signal, Some(&plain_action(handler)));
}
