//! Running code in a short-lived process that shares our memory. It can hang or fault without harm, and since it has
//! no exit signal the program gets no SIGCHLD and its `wait()` never sees it. Safe in a signal handler.

use super::{SignalsBlocked, map_anonymous};
use gpuleak_recording::wait::pause_briefly;
use std::ffi::{c_int, c_void};

const STACK_BYTES: usize = 256 << 10;

/// Runs `work` on a stack of its own in a new process, and hands that process's id to `wait`, which must see it end.
///
/// The process shares this thread's thread-local storage, which is sound because this thread only waits.
pub fn clone_with<R>(flags: c_int, mut work: &mut dyn FnMut(), wait: impl FnOnce(libc::pid_t) -> R) -> Option<R> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: this is the pointer given below, and its owner is waiting.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        0
    }
    let stack = map_anonymous(STACK_BYTES)?;
    // SAFETY: the stack is fresh, and both it and `work` outlive the child's use of our memory.
    unsafe {
        let child = libc::clone(enter, stack.add(STACK_BYTES).cast(), libc::CLONE_VM | flags, (&raw mut work).cast());
        let result = (child > 0).then(|| wait(child));
        libc::munmap(stack.cast(), STACK_BYTES);
        result
    }
}

/// The exit status of `child`, once it has ended. A raw system call, as `waitpid` is a cancellation point.
pub fn reap(child: libc::pid_t, flags: c_int) -> Option<c_int> {
    let mut status = 0;
    // SAFETY: the status is valid for writes, and the usage pointer may be null.
    let has_ended = unsafe { libc::syscall(libc::SYS_wait4, child, &mut status, libc::__WALL | flags, 0) != 0 };
    has_ended.then_some(libc::WEXITSTATUS(status))
}

/// Runs `work` in a helper with every signal blocked, and kills it after `timeout_ms`.
pub fn run(timeout_ms: u32, mut work: impl FnMut()) {
    let _blocked = SignalsBlocked::new();
    clone_with(0, &mut work, |helper| {
        for _ in 0..timeout_ms {
            if reap(helper, libc::WNOHANG).is_some() {
                return;
            }
            pause_briefly();
        }
        // SAFETY: the helper has not been reaped, so the id is still its own.
        unsafe { libc::kill(helper, libc::SIGKILL) };
        reap(helper, 0);
    });
}
