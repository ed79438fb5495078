//! Surviving a recording that another program cuts short. Touching the lost part of the mapping raises SIGBUS.

use super::stderr;
use crate::recorder::{self, Recorder};
use crate::sys::{SavedErrno, bus_errors};
use libc::{SIGBUS, siginfo_t};
use std::ffi::{c_int, c_void};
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

/// Forgets that a recording was lost, in a process that is about to start another.
pub(super) fn forget_loss() {
    LOST_IN.store(0, Ordering::Release);
}

/// Whether the recording is lost. If it is, it is safe to touch from now on. Safe in a signal handler.
pub fn has_lost(recorder: &Recorder) -> bool {
    let is_known = || LOST_IN.load(Ordering::Acquire) == recorder.pid;
    if !is_known() && recorder.writer.is_corrupted() {
        abandon(recorder);
    }
    is_known()
}

/// Whether a signal is none of the program's business: a fault in the recording, which will not happen again when the
/// handler returns, or a SIGBUS that the program has blocked.
///
/// # Safety
/// For SIGBUS, `info` and `context` are null or the kernel's.
pub unsafe fn absorb(signal: c_int, info: *mut siginfo_t, context: *mut c_void) -> bool {
    if signal != SIGBUS {
        return false;
    }
    let _errno = SavedErrno::new();
    // SAFETY: the caller vouches for both.
    if unsafe { info.as_ref().is_some_and(|info| bus_errors::put_back(info, context)) } {
        return true;
    }
    // SAFETY: the caller vouches for `info`.
    let fault = unsafe { info.as_ref() }.filter(|info| info.si_code == libc::BUS_ADRERR);
    // SAFETY: a fault has an address.
    let address = fault.map(|info| unsafe { info.si_addr() } as usize);
    let hit = address.zip(recorder::for_signal_handler());
    hit.is_some_and(|(address, recorder)| recorder.writer.contains(address) && abandon(recorder))
}
