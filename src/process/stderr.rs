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

/// Prints one line. A closed pipe must not raise SIGPIPE in the program.
pub fn say(message: impl Display) {
    let line = format!("gpuleak: {}\n", gpuleak_report::printable(&message.to_string()));
    let _blocked = SignalsBlocked::new();
    // SAFETY: the buffer, the set and the timeout are valid.
    unsafe {
        if is_original()
            && libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) < 0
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
