//! Restores, for a child, what this process inherited and Rust's runtime changes before `main`: the runtime ignores
//! SIGPIPE, and opens `/dev/null` for each standard stream that is closed.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);
static IS_STREAM_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; _];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: both calls only ask, and all zeros is a valid action.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
        IS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (fd, is_closed) in (0..).zip(&IS_STREAM_CLOSED) {
            is_closed.store(libc::fcntl(fd, libc::F_GETFD) < 0, Relaxed);
        }
    }
}

/// Has `command` start as this process did. The signal mask and the other ignored signals pass on by themselves.
pub fn pass_on(command: &mut Command) {
    let restore = || {
        // SAFETY: neither call takes a pointer.
        unsafe {
            libc::signal(libc::SIGPIPE, if IS_SIGPIPE_IGNORED.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL });
            for (fd, _) in (0..).zip(&IS_STREAM_CLOSED).filter(|(_, is_closed)| is_closed.load(Relaxed)) {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
        Ok(())
    };
    // SAFETY: the closure allocates nothing and takes no lock.
    unsafe { command.pre_exec(restore) };
}
