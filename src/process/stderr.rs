//! The few lines that the library prints itself.

use super::descriptors::{Identity, identity_of};
use super::{SignalsBlocked, signal_set};
use std::fmt::Display;
use std::sync::OnceLock;

/// What the process was given as its stderr, if anything. The reporter does not set it.
static ORIGINAL: OnceLock<Option<Identity>> = OnceLock::new();

pub fn remember() {
    let _ = ORIGINAL.set(identity_of(libc::STDERR_FILENO));
}

/// False once descriptor 2 is closed, or is a file of the program's. Safe in a signal handler.
pub fn is_original() -> bool {
    ORIGINAL.get().is_none_or(|&original| original.is_some() && original == identity_of(libc::STDERR_FILENO))
}

/// Prints one line.
pub fn say(message: impl Display) {
    write_line(format!("gpuleak: {}\n", gpuleak_report::printable(&message.to_string())).as_bytes());
}

/// Neither a closed pipe nor a log at its size limit may raise a signal in the program. Safe in a signal handler.
pub fn write_line(line: &[u8]) {
    let _blocked = SignalsBlocked::new();
    // SAFETY: the buffer, the set and the timeout are valid. Raw calls, as glibc's are cancellation points.
    unsafe {
        if !is_original() || libc::syscall(libc::SYS_write, libc::STDERR_FILENO, line.as_ptr(), line.len()) >= 0 {
            return;
        }
        let raised = match *libc::__errno_location() {
            libc::EPIPE => libc::SIGPIPE,
            libc::EFBIG => libc::SIGXFSZ,
            _ => return,
        };
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        libc::syscall(libc::SYS_rt_sigtimedwait, &signal_set(&[raised]), 0usize, &at_once, size_of::<u64>());
    }
}
