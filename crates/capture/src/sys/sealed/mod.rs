//! A forked copy of the process that cannot affect anything outside itself, for experiments on the program's objects.
//!
//! The copy has no exit signal, so the program gets no SIGCHLD and its `wait()` never sees it. No fork handler runs, so
//! the copy may inherit a lock that another thread held. It then ends at once, without a result. There is one copy at a
//! time, and it may make copies of itself, one after the other.

mod mailbox;
mod seal;

pub use mailbox::Mailbox;

use super::{SignalsBlocked, descriptors, helper, signal_action};
use gpuleak_linux::wait::wait_while;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32};
use std::time::Duration;

/// How often a copy checks whether it is to stop.
const TICK: Duration = Duration::from_millis(20);
const STOP: c_int = libc::SIGUSR1;
const STOP_WAIT_MS: u32 = 300;

/// The copy that has not been reaped, and the process that made it. A child of the program inherits both.
static COPY: AtomicI32 = AtomicI32::new(0);
static MAKER: AtomicI32 = AtomicI32::new(0);
/// The latest copy was told to end.
static WAS_STOPPED: AtomicBool = AtomicBool::new(false);
/// These are set only in a copy.
static MAILBOX: AtomicPtr<Mailbox> = AtomicPtr::new(std::ptr::null_mut());
static TICKS_LEFT: AtomicU32 = AtomicU32::new(0);
static FREED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// In a copy, the mailbox where it leaves its results.
fn mailbox() -> Option<&'static Mailbox> {
    // SAFETY: a copy never returns from `start`, whose caller has the mailbox.
    unsafe { MAILBOX.load(SeqCst).as_ref() }
}

pub fn is_copy() -> bool {
    mailbox().is_some()
}

/// A copy has no recorder, so the hooks count a framework's frees here.
#[cold]
pub fn note_free(address: u64) {
    if is_copy() {
        gpuleak_ledger::lock(&FREED).push(address);
    }
}

/// The arrays that were freed since the last call.
pub fn take_frees() -> Vec<u64> {
    std::mem::take(&mut gpuleak_ledger::lock(&FREED))
}

/// Ends a copy once its own child has ended, which would otherwise fall to the program if that is PID 1 or a subreaper.
extern "C" fn leave(_: c_int) {
    helper::reap(-1, 0);
    // SAFETY: takes no pointers. A raw call, since `_exit` is hooked.
    unsafe { libc::syscall(libc::SYS_exit_group, 0) };
}

extern "C" fn on_signal(signal: c_int) {
    let Some(mailbox) = mailbox() else { return };
    if signal == STOP {
        mailbox.close();
    }
    if mailbox.is_closed() || TICKS_LEFT.fetch_sub(1, SeqCst) <= 1 {
        leave(0);
    }
}

fn end_after(limit: Duration) -> bool {
    TICKS_LEFT.store(limit.div_duration_f32(TICK) as u32, SeqCst);
    let tick = libc::timeval { tv_sec: 0, tv_usec: TICK.as_micros() as i64 };
    let timer = libc::itimerval { it_interval: tick, it_value: tick };
    // SAFETY: the timer is valid, and the old one may be null.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0usize) == 0 }
}

/// Only the stop signal, the timer and faults reach a copy. What is sent to the program's group does not.
fn take_over_signals() {
    let restarting = |handler: extern "C" fn(c_int)| libc::sigaction {
        sa_flags: libc::SA_RESTART,
        ..signal_action::plain_action(handler as usize)
    };
    let (own, faults) = ([STOP, libc::SIGALRM], signal_action::CRASHES);
    own.into_iter().for_each(|signal| _ = signal_action::swap_action(signal, Some(&restarting(on_signal))));
    faults.into_iter().for_each(|signal| _ = signal_action::swap_action(signal, Some(&restarting(leave))));
    [&own[..], &faults].into_iter().for_each(|set| _ = super::change_mask(libc::SIG_UNBLOCK, &super::signal_set(set)));
}

/// `fork` without handlers and without an exit signal. `work` runs in the child, which then ends.
fn fork(flags: c_int, work: impl FnOnce()) -> Option<libc::pid_t> {
    let parent = helper::own_pid();
    // SAFETY: without `CLONE_VM` the child has its own memory, and it never returns from here.
    let child = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    if child == 0 {
        if helper::die_with(parent) {
            _ = catch_unwind(AssertUnwindSafe(work));
        }
        leave(0);
    }
    (child > 0).then_some(child as libc::pid_t)
}

/// Runs `work` in a sealed copy, for at most `limit`. The copy dies with the calling thread. False if there is none.
pub fn start(mailbox: &Mailbox, limit: Duration, work: impl FnOnce()) -> bool {
    let _blocked = SignalsBlocked::new();
    let seal_and_work = || {
        // The copy shares the program's table of descriptors until here, so it never holds its own references to them.
        if descriptors::unshare_all_but(&[]) {
            MAILBOX.store(std::ptr::from_ref(mailbox).cast_mut(), SeqCst);
            take_over_signals();
            if end_after(limit) && seal::apply(mailbox.address()).is_some() {
                mailbox.note_sealed();
                work();
            }
        }
    };
    let copy =
        (!helper::is_under_valgrind() && !is_running()).then(|| fork(libc::CLONE_FILES, seal_and_work)).flatten();
    MAKER.store(helper::own_pid(), SeqCst);
    copy.inspect(|_| WAS_STOPPED.store(false, SeqCst)).inspect(|&copy| COPY.store(copy, SeqCst)).is_some()
}

/// In a copy: runs `work` in a copy of that, and waits for it, so that the next experiment begins from the same state.
pub fn attempt(limit: Duration, work: impl FnOnce()) {
    if let Some(child) = fork(0, || _ = end_after(limit).then(work)) {
        helper::reap(child, 0);
    }
}

/// Whether the copy is still at work. One that has ended is reaped. Safe in a signal handler.
pub fn is_running() -> bool {
    let copy = COPY.load(SeqCst);
    let is_running =
        copy != 0 && MAKER.load(SeqCst) == helper::own_pid() && helper::reap(copy, libc::WNOHANG).is_none();
    if !is_running {
        _ = COPY.compare_exchange(copy, 0, SeqCst, SeqCst);
    }
    is_running
}

/// Ends the copy, if there is one. What it has posted stays. Safe in a signal handler.
pub fn stop() {
    for signal in [STOP, libc::SIGKILL] {
        if let copy @ 1.. = COPY.load(SeqCst)
            && is_running()
        {
            WAS_STOPPED.store(true, SeqCst);
            // SAFETY: takes no pointers. The copy has not been reaped, so the id is still its own.
            unsafe { libc::kill(copy, signal) };
            wait_while(STOP_WAIT_MS, is_running);
        }
    }
}

/// Whether the copy that has just ended could not seal itself. One that was stopped may just not have had the time.
pub fn was_refused(mailbox: &Mailbox) -> bool {
    !mailbox.was_sealed() && !WAS_STOPPED.load(SeqCst)
}

// Emulation of Arm has no seccomp.
#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::{Duration, Mailbox, is_running, start, stop, wait_while, was_refused};

    #[test]
    fn a_copy_that_is_stopped_at_once_was_not_refused_and_the_next_one_works() {
        for is_stopped in [true, true, true, false] {
            let mailbox = Mailbox::new().unwrap();
            assert!(start(&mailbox, Duration::from_secs(60), || mailbox.post(b"done")));
            if is_stopped {
                stop();
            }
            wait_while(60_000, is_running);
            assert!(!was_refused(&mailbox));
            assert!(is_stopped || mailbox.lines().eq([b"done\n"]));
        }
    }
}
