//! Signals. gpuleak's handler only ever stands in for the *default* action, and the program is told that it is the
//! default. So nothing is chained, the program's own handlers run exactly as they would, and one that ends by restoring
//! the default and raising again (Python's Ctrl-C, `faulthandler`) still gets its report.
//!
//! Two kinds of handler get the default action back unseen, and so are entered through [`before_handler`]: a one-shot
//! handler, and one for `SIGABRT`. So is one for `SIGBUS`, which must not get the faults of a recording that was cut short,
//! and one that runs with `SIGBUS` blocked, which [`bus_errors`] must know of.

use super::{abort, end, first_process, watcher};
use crate::sys::signal_action::{CRASHES, mask_of, plain_action, set_handler, swap_action};
use crate::sys::{SavedErrno, SignalsBlocked, bus_errors, lookup};
use crate::{jump_by, recorder};
use libc::{SIG_DFL, SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH, sighandler_t};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

/// All signals but these end a process by default, and can be caught.
const NOT_FATAL_OR_CATCHABLE: [c_int; 9] =
    [SIGCHLD, SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];

/// Bit `n - 1` is set for each signal `n` that is stood in for.
static WATCHED: AtomicU64 = AtomicU64::new(0);
static REQUEST_SIGNAL: AtomicI32 = AtomicI32::new(0);

static REPLACED: [Replaced; 64] = [const { Replaced::new() }; 64];

type Handler = unsafe extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What the program set for one signal, where the kernel now holds something of ours.
struct Replaced {
    /// The program's handler. The kernel calls [`before_handler`] instead, with the program's own flags and mask.
    handler: AtomicUsize,
    /// The flags that gpuleak has added to the program's.
    added_flags: AtomicI32,
    is_one_shot: AtomicBool,
    blocks_bus_errors: AtomicBool,
    default_flags: AtomicI32,
    default_mask: AtomicU64,
    default_restorer: AtomicUsize,
}

impl Replaced {
    const fn new() -> Self {
        Self {
            handler: AtomicUsize::new(0),
            added_flags: AtomicI32::new(0),
            is_one_shot: AtomicBool::new(false),
            blocks_bus_errors: AtomicBool::new(false),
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
        self.default_mask.store(mask_of(action), Relaxed);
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
    // Libraries search the real-time signals for a free one. One that is not hooked yet would find all taken.
    let real_time = libc::SIGRTMIN()..=if lookup::is_loaded_late() { 0 } else { libc::SIGRTMAX() };
    // The first process of a container ignores all that is sent to it and has no handler, and must go on doing so.
    let is_first = first_process::is_this_one();
    let faults = CRASHES.into_iter().filter(|&signal| !(is_first && signal == libc::SIGABRT));
    let terminations =
        (1..32).filter(|signal| !NOT_FATAL_OR_CATCHABLE.contains(signal)).chain(real_time).filter(|_| !is_first);
    let watched = faults.chain(terminations).chain(request_signal);
    WATCHED.store(watched.fold(0, |set, signal| set | 1 << (signal - 1)), Relaxed);
    (1..=64).for_each(step_in);
    bus_errors::note_handled();
}

/// Gives every signal the action that the program set.
pub(super) fn step_out() {
    WATCHED.store(0, Relaxed);
    for signal in 1..=64 {
        let mut action = swap_action(signal, None);
        let ours = action.sa_sigaction;
        disguise(signal, &mut action);
        // Another thread may have changed the action in between. If so, put its action back.
        if let Some(replaced) = (action.sa_sigaction != ours).then(|| swap_action(signal, Some(&action)))
            && replaced.sa_sigaction != ours
        {
            swap_action(signal, Some(&replaced));
        }
    }
}

/// Replaces the action that `signal` has now, if it could end the process or block SIGBUS unseen.
pub fn step_in(signal: c_int) {
    // A `vfork` child has actions of its own, but shares its parent's memory.
    if WATCHED.load(Relaxed) == 0 || recorder::for_signal_handler().is_none() {
        return;
    }
    let (_errno, _blocked) = (SavedErrno::new(), SignalsBlocked::new());
    let theirs = swap_action(signal, None);
    let is_one_shot = theirs.sa_flags & libc::SA_RESETHAND != 0;
    let could_end_unseen = is_watched(signal) && (is_one_shot || matches!(signal, libc::SIGABRT | libc::SIGBUS));
    let blocks_bus_errors = signal == libc::SIGBUS || mask_of(&theirs) & bus_errors::BIT != 0;
    let ours = match theirs.sa_sigaction {
        SIG_DFL if is_watched(signal) => {
            Replaced::of(signal).keep_default(&theirs);
            our_action()
        }
        handler if [SIG_DFL, libc::SIG_IGN, libc::SIG_ERR, our_handler(), our_entry()].contains(&handler) => return,
        handler if could_end_unseen || blocks_bus_errors => {
            // Only the address in `siginfo_t` tells a fault in the recording from one of the program's.
            let added_flags = if signal == libc::SIGBUS { libc::SA_SIGINFO & !theirs.sa_flags } else { 0 };
            Replaced::of(signal).handler.store(handler, Relaxed);
            Replaced::of(signal).added_flags.store(added_flags, Relaxed);
            Replaced::of(signal).is_one_shot.store(is_one_shot, Relaxed);
            Replaced::of(signal).blocks_bus_errors.store(blocks_bus_errors, Relaxed);
            libc::sigaction { sa_sigaction: our_entry(), sa_flags: theirs.sa_flags | added_flags, ..theirs }
        }
        _ => return,
    };
    let replaced = swap_action(signal, Some(&ours));
    // Another thread changed the action in between, so put its action back.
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

extern "C" fn route_to_handler(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) -> usize {
    extern "C" fn do_nothing() {}
    let handler = Replaced::of(signal).handler.load(Relaxed);
    // For a one-shot handler, the kernel has just restored the default action.
    if Replaced::of(signal).is_one_shot.load(Relaxed) {
        step_in(signal);
    }
    // SAFETY: for SIGBUS, these are the kernel's arguments.
    if unsafe { super::truncation::absorb(signal, info, context) } {
        return do_nothing as *const () as usize;
    }
    if Replaced::of(signal).blocks_bus_errors.load(Relaxed) {
        bus_errors::note_blocked();
    }
    if signal == libc::SIGABRT && is_watched(signal) { around_abort_handler as *const () as usize } else { handler }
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

/// Makes `signal` fatal once the running handler returns, even if it only got through inside `pselect`. Other signals
/// that came during the report would have come too late, and stay blocked.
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
    // SAFETY: these are the kernel's arguments.
    if unsafe { super::truncation::absorb(signal, info, context) } {
        return;
    }
    let _errno = SavedErrno::new();
    // A library that got around the hooks may take our handler for a real one, and chain to it. It would not have chained
    // to the default action, so such a call must not end the process.
    let is_passed_on = ![our_handler(), SIG_DFL].contains(&swap_action(signal, None).sa_sigaction);
    let is_request = signal == REQUEST_SIGNAL.load(Relaxed);
    // SAFETY: it is the kernel's `info`.
    let (is_first, details) = (first_process::is_this_one(), unsafe { info.as_ref() });
    match recorder::for_signal_handler() {
        _ if is_passed_on && !CRASHES.contains(&signal) => return,
        Some(_) if is_request => return watcher::request_report(),
        _ if is_first && !details.is_some_and(|details| first_process::dies_of(signal, details)) => return,
        Some(recorder) => end::by_signal(recorder, signal, context as usize),
        None => {}
    }
    // SAFETY: the kernel's `info` and `context` are valid. The signal is sent again with its details, for the core file.
    unsafe {
        // The default action of the signal for requests may be to do nothing.
        let_only_through(signal, if is_request { std::ptr::null_mut() } else { context });
        if let Some(details) = details.filter(|_| is_first) {
            return first_process::repeat_fault(signal, details, context.cast());
        }
        let (process, thread) = (libc::getpid(), libc::syscall(libc::SYS_gettid));
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info) != 0 {
            libc::syscall(libc::SYS_tgkill, process, thread, signal);
        }
    }
}
