//! Finding the stderr that the process started with, and printing the library's own few lines there.

use crate::sys::descriptors::{Identity, identity_of};
use crate::sys::{SavedErrno, SignalsBlocked, helper, signal_set};
use libc::STDERR_FILENO;
use std::ffi::c_int;
use std::fmt::Display;
use std::sync::OnceLock;
use std::time::Duration;

/// How long a text waits for a stderr that nobody reads. A fatal signal waits as long.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// How many descriptors are searched. `dup` gives the lowest free number, so a saved stderr is rarely above this.
const SEARCHED_DESCRIPTORS: c_int = 1024;

/// What the process was given as its stderr, if anything, and how that was opened. The reporter does not set it.
static ORIGINAL: OnceLock<Option<(Identity, c_int)>> = OnceLock::new();

fn mode_of(fd: c_int) -> Option<c_int> {
    // SAFETY: takes no pointers.
    let flags = unsafe { libc::syscall(libc::SYS_fcntl, fd, libc::F_GETFL) } as c_int;
    (flags >= 0).then_some(flags & (libc::O_ACCMODE | libc::O_APPEND))
}

pub fn remember() {
    let _ = ORIGINAL.set(identity_of(STDERR_FILENO).zip(mode_of(STDERR_FILENO)));
}

/// Whether `fd` leads to that stderr, and not to a file of the program's. Safe in a signal handler.
pub fn is_original(fd: c_int) -> bool {
    let is_same =
        |(identity, mode)| (fd == STDERR_FILENO || mode_of(fd) == Some(mode)) && identity_of(fd) == Some(identity);
    ORIGINAL.get().is_none_or(|original| original.is_some_and(is_same))
}

/// Descriptor 2 or, while that is redirected, the copy that the program saved, as pytest does. gpuleak saves none
/// itself, since whoever reads the other end must see it close. Safe in a signal handler.
pub fn find() -> Option<c_int> {
    (STDERR_FILENO..SEARCHED_DESCRIPTORS).find(|&fd| is_original(fd))
}

/// Whether a write to `fd` would begin at once, after waiting for that for up to `limit`.
pub fn has_room(fd: c_int, limit: Duration) -> bool {
    let mut wanted = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
    let mut limit = libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: there is one entry, and no mask. A raw call, as glibc's is a cancellation point.
    unsafe { libc::syscall(libc::SYS_ppoll, &mut wanted, 1usize, &mut limit, 0usize, 0usize) > 0 }
}

/// Prints one line.
pub fn say(message: impl Display) {
    write_line(format!("gpuleak: {}\n", gpuleak_linux::text::printable(&message.to_string())).as_bytes());
}

/// Prints through a helper, since no other thread can change a helper's descriptors, and it can be killed if it blocks.
/// Safe in a signal handler.
pub fn write_line(line: &[u8]) {
    let (_errno, _blocked) = (SavedErrno::new(), SignalsBlocked::new());
    let Some(fd) = find() else { return };
    let write = || write_quietly(fd, line);
    if !helper::run_while(&[Some(fd)], |elapsed| elapsed < PATIENCE, write) {
        write();
    }
}

/// Neither a closed pipe nor a log at its size limit may raise a signal in the program. Signals must be blocked.
fn write_quietly(fd: c_int, line: &[u8]) {
    if !(has_room(fd, PATIENCE) && is_original(fd)) {
        return;
    }
    // SAFETY: the buffer, the set and the timeout are valid. Raw calls, as glibc's are cancellation points.
    unsafe {
        if libc::syscall(libc::SYS_write, fd, line.as_ptr(), line.len()) >= 0 {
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
