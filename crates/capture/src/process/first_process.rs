//! The first process of a container, PID 1. The kernel drops each signal that would end it by the default action,
//! unless the signal comes from a fault. So sending a signal again, which ends any other process, does nothing here.

use crate::sys::helper;
use libc::{siginfo_t, ucontext_t};
use std::ffi::c_int;

pub fn is_this_one() -> bool {
    helper::own_pid() == 1
}

/// Whether the signal's default action would have ended PID 1.
pub fn dies_of(signal: c_int, info: &siginfo_t) -> bool {
    let is_only_advice = signal == libc::SIGBUS && info.si_code == libc::BUS_MCEERR_AO;
    matches!(signal, libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE | libc::SIGTRAP | libc::SIGSYS)
        && info.si_code > 0
        && !is_only_advice
}

/// Has the fault happen again, at the latest when the handler returns. Most do by themselves.
///
/// # Safety
/// These are the kernel's arguments to the handler, and the default action is back in place.
pub unsafe fn repeat_fault(signal: c_int, info: &siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the caller vouches for the context.
    unsafe {
        match signal {
            libc::SIGTRAP => crate::arch::break_point(),
            // The kernel also sends this when it cannot build another signal's frame.
            libc::SIGSEGV if info.si_code == libc::SI_KERNEL => crate::arch::segmentation_fault(),
            // The kernel has put the refused call's registers back.
            libc::SIGSYS if !context.is_null() => crate::arch::repeat_system_call(&mut *context),
            _ => {}
        }
    }
}
