//! Running code in a short-lived process that shares our memory. It can hang or fault without harm, and since it has
//! no exit signal the program gets no SIGCHLD and its `wait()` never sees it. Safe in a signal handler.
//!
//! A helper holds nothing of the program's. It starts by letting go of the descriptors, and the kernel kills it when
//! the thread that waits for it ends. It works on a second thread and ends its first, because `/proc` would otherwise
//! count the program's memory twice.

use super::{SignalsBlocked, descriptors, map_anonymous};
use crate::arch::{self, Work};
use gpuleak_linux::wait::pause_briefly;
use libc::pid_t;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const STACK_BYTES: usize = 256 << 10;

static IS_UNDER_VALGRIND: AtomicBool = AtomicBool::new(false);

/// Valgrind ends a program that starts a helper, so none is started there. It shows by the library that it preloads.
pub fn note_valgrind() {
    let preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    IS_UNDER_VALGRIND.store(preloads.to_string_lossy().contains("/vgpreload_core"), SeqCst);
}

pub fn is_under_valgrind() -> bool {
    IS_UNDER_VALGRIND.load(SeqCst)
}

/// Room for one task that shares our memory.
pub struct Stack(*mut u8);

impl Stack {
    pub fn new() -> Option<Self> {
        map_anonymous(STACK_BYTES).map(Self)
    }

    /// Runs `work` here in a new task.
    ///
    /// # Safety
    /// This stack and `work` must outlive the task's use of our memory. The task shares this thread's thread-local
    /// storage, so this thread may only wait meanwhile.
    pub unsafe fn start(&self, flags: c_int, work: &mut Work) -> Option<pid_t> {
        // SAFETY: as the caller promises.
        let task = unsafe { arch::clone_on_stack(libc::CLONE_VM | flags, work, self.0.add(STACK_BYTES)) };
        (task > 0).then_some(task as pid_t)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: whoever started a task here has seen it end.
        unsafe { libc::munmap(self.0.cast(), STACK_BYTES) };
    }
}

/// The wait status of `child`, once it has ended. A raw system call, as `waitpid` is a cancellation point.
pub fn reap(child: pid_t, flags: c_int) -> Option<c_int> {
    let mut status = 0;
    // SAFETY: the status is valid for writes, and the usage pointer may be null.
    let has_ended = unsafe { libc::syscall(libc::SYS_wait4, child, &mut status, libc::__WALL | flags, 0) != 0 };
    has_ended.then_some(status)
}

/// The process id from the kernel. In a helper, glibc before 2.25 would give the program's cached id.
pub fn own_pid() -> pid_t {
    // SAFETY: takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_getpid) as pid_t }
}

/// Has this process killed when the thread of `parent` that started it ends. False if `parent` has ended already.
pub fn die_with(parent: pid_t) -> bool {
    // SAFETY: neither takes a pointer.
    unsafe {
        libc::syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize);
        // A parent in another pid namespace has no id here.
        [parent, 0].contains(&libc::getppid())
    }
}

/// Runs `work` in a helper that has every signal blocked and only the descriptors in `kept`. It is killed once
/// `may_go_on`, which gets the time so far, says no. False if the work could not be started.
pub fn run_while(kept: &[Option<c_int>], mut may_go_on: impl FnMut(Duration) -> bool, mut work: impl FnMut()) -> bool {
    if is_under_valgrind() {
        return false;
    }
    let (_blocked, program, began) = (SignalsBlocked::new(), own_pid(), Instant::now());
    let (Some(first_stack), Some(second_stack)) = (Stack::new(), Stack::new()) else { return false };
    let (has_let_go, has_started) = (AtomicBool::new(false), AtomicBool::new(false));
    let mut second: Work = &mut || {
        if !has_let_go.load(SeqCst) {
            descriptors::close_all_but(kept);
        }
        if die_with(program) {
            has_started.store(true, SeqCst);
            work();
        }
    };
    let mut first: Work = &mut || {
        has_let_go.store(descriptors::unshare_all_but(kept), SeqCst);
        // Without `CLONE_FILES`, the thread gets a copy of the program's table, and may close what is in it.
        let files = if has_let_go.load(SeqCst) { libc::CLONE_FILES } else { 0 };
        // SAFETY: the helper is reaped below, which takes the end of both its threads.
        unsafe { second_stack.start(libc::CLONE_THREAD | libc::CLONE_SIGHAND | libc::CLONE_FS | files, &mut second) };
    };
    // SAFETY: as above.
    let Some(helper) = (unsafe { first_stack.start(libc::CLONE_FILES, &mut first) }) else { return false };
    while reap(helper, libc::WNOHANG).is_none() {
        if !may_go_on(began.elapsed()) {
            // SAFETY: the helper has not been reaped, so the id is still its own.
            unsafe { libc::kill(helper, libc::SIGKILL) };
            reap(helper, 0);
            break;
        }
        pause_briefly();
    }
    has_started.load(SeqCst)
}

/// Like [`run_while`], for work that needs no descriptor and is killed after `limit`.
pub fn run(limit: Duration, work: impl FnMut()) {
    run_while(&[], |elapsed| elapsed < limit, work);
}
