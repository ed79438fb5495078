//! Signals. gpuleak's handler only ever stands in for the *default* action, and the program is told that it is the
//! default. So nothing is chained, the program's own handlers run exactly as they would, and one that ends by restoring
//! the default and raising again (Python's Ctrl-C, `faulthandler`) still gets its report.

use super::{SavedErrno, end, watcher};
use crate::loader::lookup::Next;
use crate::recorder;
use libc::{SIG_DFL, sighandler_t};
use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

pub const CRASHES: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
const TERMINATIONS: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGPIPE, libc::SIGXCPU];

/// Bit `n - 1` is set for each signal `n` that is stood in for.
static WATCHED: AtomicU64 = AtomicU64::new(0);
static REQUEST_SIGNAL: AtomicI32 = AtomicI32::new(0);

static SIGACTION: Next = Next::new(c"sigaction");
static SIGNAL: Next = Next::new(c"signal");
static SYSV_SIGNAL: Next = Next::new(c"__sysv_signal");

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;

/// Done early, because the first call may come from a signal handler.
pub fn look_up_real_functions() {
    // SAFETY: those are their signatures.
    unsafe { (SIGACTION.get::<Sigaction>(), SIGNAL.get::<Signal>(), SYSV_SIGNAL.get::<Signal>()) };
}

/// # Safety
/// As for `sigaction`.
unsafe fn real_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: that is its signature, and the caller vouches for the arguments.
    unsafe { SIGACTION.get::<Sigaction>().map_or(-1, |real| real(signal, new, old)) }
}

fn plain_action(handler: sighandler_t) -> libc::sigaction {
    // SAFETY: all zeros is the default action, with no flags and an empty mask.
    libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } }
}

/// Sets the action for `signal` behind the program's back, and returns the one before.
pub fn swap_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = plain_action(libc::SIG_ERR);
    // SAFETY: both pointers come from references.
    unsafe { real_sigaction(signal, new.map_or(null(), std::ptr::from_ref), &mut old) };
    old
}

pub fn set_handler(signal: c_int, handler: sighandler_t) {
    swap_action(signal, Some(&plain_action(handler)));
}

fn our_handler() -> sighandler_t {
    on_signal as *const () as sighandler_t
}

fn our_action() -> libc::sigaction {
    let mut action = plain_action(our_handler());
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
    // SAFETY: the set is valid.
    unsafe { libc::sigfillset(&mut action.sa_mask) };
    action
}

fn is_watched(signal: c_int) -> bool {
    (1..=64).contains(&signal) && WATCHED.load(Relaxed) >> (signal - 1) & 1 != 0
}

/// Starts to stand in for the fatal signals and for the one that asks for a report.
pub fn stand_in(request_signal: Option<c_int>) {
    REQUEST_SIGNAL.store(request_signal.unwrap_or(0), Relaxed);
    // The first process of a container ignores what it has no handler for, and must go on doing so.
    let terminations = TERMINATIONS.into_iter().filter(|_| std::process::id() != 1);
    for signal in CRASHES.into_iter().chain(terminations).chain(request_signal) {
        WATCHED.fetch_or(1 << (signal - 1), Relaxed);
        if swap_action(signal, None).sa_sigaction == SIG_DFL {
            let replaced = swap_action(signal, Some(&our_action()));
            // Another thread installed its own in between.
            if replaced.sa_sigaction != SIG_DFL {
                swap_action(signal, Some(&replaced));
            }
        }
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let _errno = SavedErrno::new();
    match recorder::for_signal_handler() {
        Some(_) if signal == REQUEST_SIGNAL.load(Relaxed) => return watcher::request_report(),
        Some(recorder) => end::by_signal(recorder, signal, context as usize),
        None => {}
    }
    set_handler(signal, SIG_DFL);
    // SAFETY: the kernel's `info` and `context` are valid. The signal is sent again with its details, for the core
    // file, and arrives when this handler returns, even if it only got through inside `pselect`.
    unsafe {
        let (process, thread) = (libc::getpid(), libc::syscall(libc::SYS_gettid));
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info) != 0 {
            libc::syscall(libc::SYS_tgkill, process, thread, signal);
        }
        if let Some(context) = context.cast::<libc::ucontext_t>().as_mut() {
            libc::sigdelset(&mut context.uc_sigmask, signal);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: these are `sigaction`'s arguments, which glibc would read and write just the same.
    unsafe {
        let wants_default = is_watched(signal) && new.as_ref().is_some_and(|new| new.sa_sigaction == SIG_DFL);
        let result =
            if wants_default { real_sigaction(signal, &our_action(), old) } else { real_sigaction(signal, new, old) };
        if result == 0 && old.as_ref().is_some_and(|old| old.sa_sigaction == our_handler()) {
            old.write(plain_action(SIG_DFL));
        }
        result
    }
}

/// # Safety
/// As for `signal`.
unsafe fn set_by(real: &Next, signal: c_int, handler: sighandler_t) -> sighandler_t {
    let old = if handler == SIG_DFL && is_watched(signal) {
        swap_action(signal, Some(&our_action())).sa_sigaction
    } else {
        // SAFETY: that is its signature, and the caller vouches for the arguments.
        unsafe { real.get::<Signal>().map_or(libc::SIG_ERR, |real| real(signal, handler)) }
    };
    if old == our_handler() { SIG_DFL } else { old }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: these are `signal`'s arguments.
    unsafe { set_by(&SIGNAL, signal, handler) }
}

/// What `signal` compiles to in strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: these are `signal`'s arguments.
    unsafe { set_by(&SYSV_SIGNAL, signal, handler) }
}
