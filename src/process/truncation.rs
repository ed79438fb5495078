//! Surviving a recording that another program cuts short. Touching the lost part of the mapping raises SIGBUS.

use super::{SavedErrno, signal_set, stderr};
use crate::recorder::{self, Recorder};
use libc::{SIGBUS, siginfo_t};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

const LOST: &[u8] = b"gpuleak: the recording was cut short or written over, or its disk failed. The program goes on, \
    but no more is recorded and there will be no report. Leave the files in GPULEAK_DIR alone while it runs.\n";

/// The process whose recording is lost. A forked child has its own.
static LOST_IN: AtomicU32 = AtomicU32::new(0);

fn abandon(recorder: &Recorder) -> bool {
    recorder::stop();
    let is_abandoned = recorder.writer.abandon_file().is_ok();
    if LOST_IN.swap(recorder.pid, Ordering::AcqRel) != recorder.pid {
        stderr::write_line(LOST);
    }
    is_abandoned
}

/// Whether the recording is lost. If it is, it is safe to touch from now on. Safe in a signal handler.
pub fn has_lost(recorder: &Recorder) -> bool {
    let is_known = || LOST_IN.load(Ordering::Acquire) == recorder.pid;
    if !is_known() && recorder.writer.is_spoilt() {
        abandon(recorder);
    }
    is_known()
}

/// Whether a signal was a fault in the recording, which will not happen again when the handler returns.
///
/// # Safety
/// For SIGBUS, `info` is null or valid.
pub unsafe fn absorb(signal: c_int, info: *mut siginfo_t) -> bool {
    if signal != SIGBUS {
        return false;
    }
    let _errno = SavedErrno::new();
    // SAFETY: the caller vouches for `info`.
    let fault = unsafe { info.as_ref() }.filter(|info| info.si_code == libc::BUS_ADRERR);
    // SAFETY: a fault has an address.
    let address = fault.map(|info| unsafe { info.si_addr() } as usize);
    let hit = address.zip(recorder::for_signal_handler());
    hit.is_some_and(|(address, recorder)| recorder.writer.contains(address) && abandon(recorder))
}

/// Lets SIGBUS through on the watcher until dropped. The kernel ends a process whose faulting thread blocks it.
pub struct FaultsCaught(());

impl FaultsCaught {
    pub fn new() -> Self {
        let mut pending = signal_set(&[]);
        // SAFETY: the sets are valid. A SIGBUS that was sent to the program, and waits for it, is left alone.
        unsafe {
            if libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, SIGBUS) == 0 {
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set(&[SIGBUS]), std::ptr::null_mut());
            }
        }
        Self(())
    }
}

impl Drop for FaultsCaught {
    fn drop(&mut self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(&[SIGBUS]), std::ptr::null_mut()) };
    }
}
