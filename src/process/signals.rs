//! Signals. gpuleak's handler only ever stands in for the *default* action, and the program is told that it is the
//! default. So nothing is chained, the program's own handlers run exactly as they would, and one that ends by restoring
//! the default and raising again (Python's Ctrl-C, `faulthandler`) still gets its report.
//!
//! Two kinds of handler get the default action back unseen, and so are entered through [`before_handler`]: a one-shot
//! handler, and one for `SIGABRT`. So is one for `SIGBUS`, which must not get the faults of a recording that was cut short.

use super::{SavedErrno, SignalsBlocked, abort, end, watcher};
use crate::loader::jump::jump_by;
use crate::loader::lookup::Next;
use crate::recorder;
use libc::{SIG_DFL, sighandler_t};
use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::Relaxed};

pub const CRASHES: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
const TERMINATIONS: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGPIPE, libc::SIGXCPU];

/// Bit `n - 1` is set for each signal `n` that is stood in for.
static WATCHED: AtomicU64 = AtomicU64::new(0);
static REQUEST_SIGNAL: AtomicI32 = AtomicI32::new(0);

static REPLACED: [Replaced; 64] = [const { Replaced::new() }; 64];

/// glibc's own. A library that wraps `sigaction`, such as the JVM's `libjsig`, would take our handler for the program's.
pub static GLIBC_SIGACTION: Next = Next::new(c"__sigaction");

pub type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type Handler = unsafe extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What the program set for one signal, where the kernel now holds something of ours.
struct Replaced {
    /// Behind [`before_handler`], which has the program's own flags and mask.
    handler: AtomicUsize,
    /// Those that it has besides.
    added_flags: AtomicI32,
    default_flags: AtomicI32,
    default_mask: AtomicU64,
    default_restorer: AtomicUsize,
}

impl Replaced {
    const fn new() -> Self {
        Self {
            handler: AtomicUsize::new(0),
            added_flags: AtomicI32::new(0),
            default_flags: AtomicI32::new(0),
            default_mask: AtomicU64::new(0),
            default_restorer: AtomicUsize::new(0),
        }
    }

    fn of(signal: c_int) -> &'static Self {
        &REPLACED[(signal as usize).wrapping_sub(1) % REPLACED.len()]
    }

    fn keep_default(&self, action: &libc::sigaction) {
        self.default_flags.store(action.sa_flags, Relaxed);
        // SAFETY: the kernel's 64 signals are the set's first word.
        self.default_mask.store(unsafe { (&raw const action.sa_mask).cast::<u64>().read() }, Relaxed);
        self.default_restorer.store(action.sa_restorer.map_or(0, |restorer| restorer as usize), Relaxed);
    }

    fn default_action(&self) -> libc::sigaction {
        let mut action = libc::sigaction { sa_flags: self.default_flags.load(Relaxed), ..plain_action(SIG_DFL) };
        // SAFETY: undoes the conversions above.
        unsafe {
            (&raw mut action.sa_mask).cast::<u64>().write(self.default_mask.load(Relaxed));
            (&raw mut action.sa_restorer).cast::<usize>().write(self.default_restorer.load(Relaxed));
        }
        action
    }
}

pub fn plain_action(handler: sighandler_t) -> libc::sigaction {
    // SAFETY: all zeros is the default action, with no flags and an empty mask.
    libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } }
}

/// Sets the action for `signal` behind the program's back, and returns the one before.
fn swap_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = plain_action(libc::SIG_ERR);
    // SAFETY: that is its signature, and both pointers come from references.
    unsafe {
        GLIBC_SIGACTION.get::<Sigaction>().map(|real| real(signal, new.map_or(null(), std::ptr::from_ref), &mut old))
    };
    old
}

pub fn set_handler(signal: c_int, handler: sighandler_t) {
    swap_action(signal, Some(&plain_action(handler)));
}

fn our_handler() -> sighandler_t {
    on_signal as *const () as sighandler_t
}

fn our_entry() -> sighandler_t {
    before_handler as *const () as sighandler_t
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
    abort::locate();
    // The first process of a container ignores what it has no handler for, and must go on doing so.
    let terminations = TERMINATIONS.into_iter().filter(|_| std::process::id() != 1);
    for signal in CRASHES.into_iter().chain(terminations).chain(request_signal) {
        WATCHED.fetch_or(1 << (signal - 1), Relaxed);
        step_in(signal);
    }
}

/// Replaces the action that `signal` has now, if it could end the process unseen.
pub fn step_in(signal: c_int) {
    // A `vfork` child has actions of its own, but shares its parent's memory.
    if !is_watched(signal) || recorder::for_signal_handler().is_none() {
        return;
    }
    let (_errno, _blocked) = (SavedErrno::new(), SignalsBlocked::new());
    let theirs = swap_action(signal, None);
    let ours = match theirs.sa_sigaction {
        SIG_DFL => {
            Replaced::of(signal).keep_default(&theirs);
            our_action()
        }
        handler if [libc::SIG_IGN, libc::SIG_ERR, our_handler(), our_entry()].contains(&handler) => return,
        handler if theirs.sa_flags & libc::SA_RESETHAND != 0 || matches!(signal, libc::SIGABRT | libc::SIGBUS) => {
            // Only its address tells a fault in the recording from one of the program's.
            let added_flags = if signal == libc::SIGBUS { libc::SA_SIGINFO & !theirs.sa_flags } else { 0 };
            Replaced::of(signal).handler.store(handler, Relaxed);
            Replaced::of(signal).added_flags.store(added_flags, Relaxed);
            libc::sigaction { sa_sigaction: our_entry(), sa_flags: theirs.sa_flags | added_flags, ..theirs }
        }
        _ => return,
    };
    let replaced = swap_action(signal, Some(&ours));
    // Another thread changed it in between.
    if replaced.sa_sigaction != theirs.sa_sigaction {
        swap_action(signal, Some(&replaced));
    }
}

/// Turns an action that the kernel gave back into the one that the program set.
pub fn disguise(signal: c_int, action: &mut libc::sigaction) {
    if action.sa_sigaction == our_handler() {
        *action = Replaced::of(signal).default_action();
    } else if action.sa_sigaction == our_entry() {
        action.sa_sigaction = Replaced::of(signal).handler.load(Relaxed);
        action.sa_flags &= !Replaced::of(signal).added_flags.load(Relaxed);
    }
}

#[unsafe(naked)]
unsafe extern "C" fn before_handler() {
    jump_by!(route_to_handler)
}

extern "C" fn route_to_handler(signal: c_int, info: *mut libc::siginfo_t) -> usize {
    extern "C" fn do_nothing() {}
    let handler = Replaced::of(signal).handler.load(Relaxed);
    // If it is a one-shot handler, the kernel has just restored the default.
    step_in(signal);
    // SAFETY: for SIGBUS, it is the kernel's `info`.
    if unsafe { super::truncation::absorb(signal, info) } {
        return do_nothing as *const () as usize;
    }
    if signal == libc::SIGABRT { around_abort_handler as *const () as usize } else { handler }
}

/// The handler may leave by `longjmp` or an exception, so nothing here needs cleaning up while it runs.
unsafe extern "C-unwind" fn around_abort_handler(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the program gave this as a handler, and these are the kernel's arguments.
    unsafe { std::mem::transmute::<usize, Handler>(Replaced::of(signal).handler.load(Relaxed))(signal, info, context) };
    let (_errno, _blocked) = (SavedErrno::new(), SignalsBlocked::new());
    if let Some(recorder) = recorder::for_signal_handler().filter(|_| abort::has_raised(context as usize)) {
        end::by_signal(recorder, signal, context as usize);
        // SAFETY: it is the kernel's context.
        unsafe { let_only_through(signal, context) };
    }
}

/// Makes `signal` fatal once the running handler returns, even if it only got through inside `pselect`. Those that came
/// during the report would have come too late, and stay blocked.
///
/// # Safety
/// `context` is null or the handler's `ucontext_t`.
unsafe fn let_only_through(signal: c_int, context: *mut c_void) {
    set_handler(signal, SIG_DFL);
    if !context.is_null() {
        // SAFETY: the kernel's mask is one word; glibc's type is longer, and would reach into what follows it.
        unsafe {
            (&raw mut (*context.cast::<libc::ucontext_t>()).uc_sigmask).cast::<u64>().write(!(1 << (signal - 1)))
        };
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: it is the kernel's `info`.
    if unsafe { super::truncation::absorb(signal, info) } {
        return;
    }
    let _errno = SavedErrno::new();
    // A handler that learned of ours behind the hooks passes signals on to it, as it would not to the default action.
    let is_passed_on = ![our_handler(), SIG_DFL].contains(&swap_action(signal, None).sa_sigaction);
    let is_request = signal == REQUEST_SIGNAL.load(Relaxed);
    match recorder::for_signal_handler() {
        _ if is_passed_on && !CRASHES.contains(&signal) => return,
        Some(_) if is_request => return watcher::request_report(),
        Some(recorder) => end::by_signal(recorder, signal, context as usize),
        None => {}
    }
    // SAFETY: the kernel's `info` and `context` are valid. The signal is sent again with its details, for the core file.
    unsafe {
        // The default action of the signal for requests may be to do nothing.
        let_only_through(signal, if is_request { std::ptr::null_mut() } else { context });
        let (process, thread) = (libc::getpid(), libc::syscall(libc::SYS_gettid));
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info) != 0 {
            libc::syscall(libc::SYS_tgkill, process, thread, signal);
        }
    }
}
