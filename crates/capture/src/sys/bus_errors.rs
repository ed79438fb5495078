//! Letting SIGBUS through while a thread touches the recording. The kernel ends a process whose faulting thread blocks
//! that signal, and a recording that was cut short faults.
//!
//! Only a thread that may be blocking it makes system calls for this. Each thread asks the kernel once, and again after
//! a hook has seen something that could block it.

use super::thread::{self, Thread};
use super::{SavedErrno, change_mask, signal_set};
use gpuleak_linux::hint::rarely;
use libc::{SIGBUS, siginfo_t};
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The signal's bit in a mask's first word.
pub const BIT: u64 = 1 << (SIGBUS - 1);
/// A thread may have SIGBUS unblocked only for the length of a handler, whose return no hook sees. So after it has
/// blocked the signal, it must be found unblocked this many times in a row.
const CHECKS_AFTER_BLOCKING: u8 = 64;

/// Whether gpuleak's handler is in place. Until then hooks touch no thread-local, as they may run very early.
static IS_HANDLED: AtomicBool = AtomicBool::new(false);

/// Whether changes of a mask are noted. In a library that was loaded late, a thread's first use of a thread-local
/// allocates, which a signal handler must not.
static FOLLOWS_MASKS: AtomicBool = AtomicBool::new(false);

pub fn note_handled() {
    IS_HANDLED.store(true, Relaxed);
    FOLLOWS_MASKS.store(!super::lookup::is_loaded_late(), Relaxed);
}

/// Notes that this thread is about to block the signal, or may be. Safe in a signal handler.
pub fn note_blocked() {
    if FOLLOWS_MASKS.load(Relaxed) {
        thread::current().mask_checks_left.set(CHECKS_AFTER_BLOCKING);
    }
}

/// Notes that this thread is about to unblock the signal. One check remains, since the caller may be a `vfork` child.
pub fn note_unblocked() {
    if FOLLOWS_MASKS.load(Relaxed) {
        let left = &thread::current().mask_checks_left;
        left.set(left.get().min(1));
    }
}

/// Lets SIGBUS through on this thread until dropped.
pub struct Caught {
    was_blocked: bool,
}

impl Caught {
    #[inline(always)]
    pub fn on(thread: &Thread) -> Self {
        Self { was_blocked: rarely(thread.mask_checks_left.get() != 0) && unblock(thread) }
    }
}

impl Drop for Caught {
    #[inline(always)]
    fn drop(&mut self) {
        if rarely(self.was_blocked) {
            block_again();
        }
    }
}

/// Returns whether the signal was blocked.
#[cold]
#[inline(never)]
fn unblock(thread: &Thread) -> bool {
    if !IS_HANDLED.load(Relaxed) || thread.lets_bus_errors_through.get() {
        return false;
    }
    let (left, was_blocked) = (&thread.mask_checks_left, change_mask(libc::SIG_BLOCK, &signal_set(&[])) & BIT != 0);
    left.set(if was_blocked { CHECKS_AFTER_BLOCKING } else { left.get().saturating_sub(1) });
    if was_blocked {
        // A pending SIGBUS arrives during the call below, so set the flag first.
        thread.lets_bus_errors_through.set(true);
        change_mask(libc::SIG_UNBLOCK, &signal_set(&[SIGBUS]));
    }
    was_blocked
}

#[cold]
#[inline(never)]
fn block_again() {
    change_mask(libc::SIG_BLOCK, &signal_set(&[SIGBUS]));
    thread::current().lets_bus_errors_through.set(false);
}

/// If someone sent this SIGBUS, and it got through only because of [`Caught`], makes it pending again and says so.
///
/// # Safety
/// `info` and `context` are the kernel's arguments to a handler for SIGBUS.
pub unsafe fn put_back(info: &siginfo_t, context: *mut c_void) -> bool {
    if info.si_code > 0 || context.is_null() || !thread::current().lets_bus_errors_through.get() {
        return false;
    }
    let _errno = SavedErrno::new();
    change_mask(libc::SIG_BLOCK, &signal_set(&[SIGBUS]));
    // SAFETY: the caller vouches for the context. The kernel lets a thread send any details under its own id.
    unsafe {
        *(&raw mut (*context.cast::<libc::ucontext_t>()).uc_sigmask).cast::<u64>() |= BIT;
        let thread = libc::syscall(libc::SYS_gettid);
        if info.si_code == libc::SI_TKILL {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), thread, SIGBUS, info);
        } else {
            libc::syscall(libc::SYS_rt_sigqueueinfo, thread, SIGBUS, info);
        }
    }
    true
}
