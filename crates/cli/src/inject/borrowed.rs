//! Having a stopped thread call functions.
//!
//! Each call returns into a signal frame that holds the thread's whole state, and this process catches it there for the
//! next call. If this process dies at any point, the kernel restores the thread from the frame.

use super::arch::{self, Frame};
use super::stopped::{Stopped, request};
use super::target::Target;
use crate::ptrace::Tracee;
use std::cell::Cell;
use std::ffi::c_int;
use std::io;

/// The signal mask during calls, which the new thread inherits. glibc's own two stay unblocked, or `setuid` would hang.
const BLOCKED: u64 = !(3 << 31);

pub struct Borrowed {
    thread: Stopped,
    mask: u64,
    frame: Frame,
    restorer: u64,
    /// Whether the thread is in the middle of a call, which it must then finish by itself.
    is_in_call: Cell<bool>,
}

fn transfer_mask(how: libc::c_uint, tid: i32, mut mask: u64) -> io::Result<u64> {
    request(how, tid, size_of::<u64>(), &raw mut mask as usize).map(|()| mask)
}

/// Blocks or unblocks SIGTSTP, since Ctrl-Z would leave the thread waiting for a tracer that is stopped.
fn allow_suspension(how: c_int) {
    // SAFETY: the set is valid, and is filled before it is used.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGTSTP);
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
}

impl Borrowed {
    pub fn new(target: &Target, thread: Stopped) -> io::Result<Self> {
        let mask = transfer_mask(libc::PTRACE_GETSIGMASK, thread.tid, 0)?;
        let frame = Frame::new(thread.tid, thread.registers, mask, target.restorer)?;
        Tracee(thread.tid).write(frame.address, &frame.bytes)?;
        allow_suspension(libc::SIG_BLOCK);
        Ok(Self { thread, mask, frame, restorer: target.restorer, is_in_call: Cell::new(false) })
    }

    pub fn tracee(&self) -> Tracee {
        Tracee(self.thread.tid)
    }

    /// Has the thread call `function`, and returns the result of that function's last system call.
    pub fn call(&self, function: u64, arguments: &[u64]) -> io::Result<i64> {
        let (tid, frame, mut result) = (self.thread.tid, self.frame.address, 0);
        if self.is_in_call.replace(true) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        // From here on the frame restores the mask, so the mask is changed only now.
        arch::calling(self.thread.registers, function, arguments, frame, self.restorer).store_as_call(tid, -1)?;
        transfer_mask(libc::PTRACE_SETSIGMASK, tid, BLOCKED)?;
        let returning = loop {
            let now = self.thread.run_to_system_call()?;
            match arch::park(now, frame, self.restorer) {
                Some(returning) => break returning,
                None => result = now.result(),
            }
        };
        // Replace `rt_sigreturn` with a harmless `getpid`, since a seccomp filter may punish a skipped call.
        returning.store_as_call(tid, libc::SYS_getpid)?;
        self.thread.run_to_system_call()?;
        self.is_in_call.set(false);
        Ok(result)
    }

    /// Like [`Self::call`], for a function that only wraps a system call. A negative result becomes an error.
    pub fn call_system(&self, function: u64, arguments: &[u64]) -> io::Result<u64> {
        match self.call(function, arguments)? {
            // Wrap the target's errno, so that it is not mistaken for a refusal of ptrace.
            error @ -4095..0 => Err(io::Error::other(io::Error::from_raw_os_error(-error as i32))),
            result => Ok(result as u64),
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let (tid, mask) = (self.thread.tid, self.mask);
        if !self.is_in_call.get() {
            let _ = self.frame.restore(tid, || transfer_mask(libc::PTRACE_SETSIGMASK, tid, mask));
        }
        allow_suspension(libc::SIG_UNBLOCK);
    }
}
