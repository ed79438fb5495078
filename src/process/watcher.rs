//! The one thread that gpuleak adds. It does what neither a hook nor a signal handler should wait for.

use super::reporter::Reporter;
use super::{SignalsBlocked, host_memory};
use crate::recorder::{self, Recorder};
use gpuleak_report::Occasion;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const PERIOD: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };
const LEAST_PAUSE: Duration = Duration::from_millis(2500);
/// Keeps the checks, which run in another process, to a small share of one core.
const PAUSE_PER_CHECK_TIME: u32 = 30;
const FIRST_PAUSE_AFTER_WARNING: Duration = Duration::from_secs(600);

const REPORT: u32 = 1;
const LAST_SAMPLE: u32 = 2;
const LAST_SAMPLE_WAIT_MS: u32 = 500;

static REQUESTS: AtomicU32 = AtomicU32::new(0);

fn request(what: u32) {
    REQUESTS.fetch_or(what, Ordering::AcqRel);
    // SAFETY: the futex word is static.
    unsafe { libc::syscall(libc::SYS_futex, REQUESTS.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
}

/// Asks for a report while the program goes on. Safe in a signal handler.
pub fn request_report() {
    request(REPORT);
}

/// Has the cards sampled once more when the program exits, before the runtime ends its contexts and the libraries'
/// destructors run. This thread does it, since `exit` may have been called in a signal handler.
pub fn sample_last_at_exit() {
    extern "C" fn exiting() {
        let _errno = super::SavedErrno::new();
        if let Some(recorder) = recorder::for_signal_handler() {
            request(LAST_SAMPLE);
            (0..LAST_SAMPLE_WAIT_MS).take_while(|_| !recorder.are_cards_closed()).for_each(|_| super::pause_briefly());
            recorder.close_cards();
        }
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(exiting) };
}

fn wait() {
    // SAFETY: the futex word and the timeout are static.
    unsafe {
        libc::syscall(libc::SYS_futex, REQUESTS.as_ptr(), libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 0, &PERIOD)
    };
}

/// Whether every thread of the program has ended, which a process outlives only because of this one.
fn is_last_thread() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("State:\tZ") && status.contains("Threads:\t2\n")
}

/// When to tell a running program's user of a problem.
struct Warnings {
    next_check: Instant,
    /// The last check found a leak. A cache that is still filling looks the same, so a second one must agree.
    is_suspicious: bool,
    pause_after_warning: Duration,
    /// Counts the periods since the first out-of-memory error.
    periods_since_error: u32,
}

impl Warnings {
    fn tick(&mut self, recorder: &Recorder, reporter: &Reporter) {
        // A program that dies of its first error gets its report then, and needs no warning.
        self.periods_since_error = self.periods_since_error.saturating_add(recorder.alarms.has_run_out().into());
        if self.periods_since_error == 3 {
            reporter.run(Occasion::FirstError);
        }
        let began = Instant::now();
        if began < self.next_check || !(recorder.alarms.take_growth() || self.is_suspicious) {
            return;
        }
        let found = reporter.run(if self.is_suspicious { Occasion::LeakWarning } else { Occasion::LeakCheck });
        let has_warned = found && self.is_suspicious;
        self.is_suspicious = found && !has_warned;
        self.next_check = began + LEAST_PAUSE.max(began.elapsed() * PAUSE_PER_CHECK_TIME);
        if has_warned {
            self.next_check += self.pause_after_warning;
            self.pause_after_warning = self.pause_after_warning.saturating_mul(4);
        }
    }
}

fn watch(recorder: &'static Recorder) {
    let mut host_memory = host_memory::Sampler::new();
    let mut warnings = Warnings {
        next_check: Instant::now() + LEAST_PAUSE,
        is_suspicious: false,
        pause_after_warning: FIRST_PAUSE_AFTER_WARNING,
        periods_since_error: 0,
    };
    while !is_last_thread() {
        wait();
        let requests = REQUESTS.swap(0, Ordering::AcqRel);
        if requests & LAST_SAMPLE != 0 {
            recorder::if_started(Recorder::sample_cards);
            recorder.close_cards();
            continue;
        }
        let is_requested = requests & REPORT != 0;
        recorder::if_started(|recorder| {
            host_memory.sample(&recorder.writer);
            if is_requested {
                recorder.holders.walk_and_wait();
                recorder.sample_cards();
            } else {
                recorder.sample_cards_if_cheap();
            }
        });
        match &recorder.reporter {
            Some(reporter) if is_requested => _ = reporter.run(Occasion::Request),
            Some(reporter) if recorder::recording().is_some() => warnings.tick(recorder, reporter),
            _ => {}
        }
    }
}

pub fn spawn(recorder: &'static Recorder) {
    // The thread inherits the mask, so none of the program's signals is ever delivered to it.
    let _blocked = SignalsBlocked::new();
    if std::thread::Builder::new().name("gpuleak".into()).spawn(move || watch(recorder)).is_err() {
        recorder.blind_spot("gpuleak could not start its thread, so it made no reports while the program ran.");
    }
}
