//! The few lines that the library prints itself.

use super::{SignalsBlocked, signal_set};
use std::fmt::Display;

/// Prints one line. A closed pipe must not raise SIGPIPE in the program.
pub fn say(message: impl Display) {
    let line = format!("gpuleak: {}\n", gpuleak_report::printable(&message.to_string()));
    let _blocked = SignalsBlocked::new();
    // SAFETY: the buffer, the set and the timeout are valid.
    unsafe {
        if libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) < 0
            && *libc::__errno_location() == libc::EPIPE
        {
            libc::sigtimedwait(
                &signal_set(&[libc::SIGPIPE]),
                std::ptr::null_mut(),
                &libc::timespec { tv_sec: 0, tv_nsec: 0 },
            );
        }
    }
}
