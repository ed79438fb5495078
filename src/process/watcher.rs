//! The one thread that gpuleak adds. It does what neither a hook nor a signal handler should wait for.

use super::SignalsBlocked;
use crate::recorder::Recorder;
use gpuleak_report::Occasion;
use std::sync::atomic::{AtomicU32, Ordering};

const PERIOD: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };

static REPORT_REQUESTED: AtomicU32 = AtomicU32::new(0);

/// Asks for a report while the program goes on. Safe in a signal handler.
pub fn request_report() {
    REPORT_REQUESTED.store(1, Ordering::Release);
    // SAFETY: the futex word is static.
    unsafe {
        libc::syscall(libc::SYS_futex, REPORT_REQUESTED.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1)
    };
}

fn wait() {
    // SAFETY: the futex word and the timeout are static.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            REPORT_REQUESTED.as_ptr(),
            libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG,
            0,
            &PERIOD,
        )
    };
}

/// Whether every thread of the program has ended, which a process outlives only because of this one.
fn is_last_thread() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("State:\tZ") && status.contains("Threads:\t2\n")
}

pub fn spawn(recorder: &'static Recorder) {
    // The thread inherits the mask, so none of the program's signals is ever delivered to it.
    let _blocked = SignalsBlocked::new();
    let watch = move || {
        loop {
            wait();
            if REPORT_REQUESTED.swap(0, Ordering::AcqRel) != 0
                && let Some(reporter) = &recorder.reporter
            {
                reporter.run(Occasion::Request);
            }
            if is_last_thread() {
                return;
            }
        }
    };
    if std::thread::Builder::new().name("gpuleak".into()).spawn(watch).is_err() {
        recorder.blind_spot("gpuleak could not start its thread, so it made no reports while the program ran.");
    }
}
