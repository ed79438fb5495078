//! The one lasting thread that gpuleak adds. It does what neither a hook nor a signal handler should wait for.

use super::deletion;
use super::reporter::Reporter;
use super::warnings::Warnings;
use crate::recorder::{self, Recorder};
use crate::sys::{SignalsBlocked, bus_errors};
use crate::{fit, holders};
use gpuleak_ledger::lock;
use gpuleak_linux::wait::wait_while;
use gpuleak_recording::notes::{HostMemory, Note};
use gpuleak_recording::request::Occasion;
use gpuleak_recording::write::NoteRing;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
const COPY_PERIOD: Duration = Duration::from_secs(60);
/// How soon a copy that was deleted from a shared folder comes back.
const COPY_CHECK_PERIOD: Duration = Duration::from_secs(5);
/// Keeps the rewriting of a large deleted recording to a small share of one core.
const PAUSE_PER_RESTORE_TIME: u32 = 30;

const REPORT: u32 = 1;
const LAST_SAMPLE: u32 = 2;
const CENSUS: u32 = 4;
const ERROR: u32 = 8;
const END: u32 = 16;
const END_WAIT_MS: u32 = 10_000;
const LAST_SAMPLE_WAIT_MS: u32 = 500;
const ERROR_WAIT_MS: u32 = 6000;

static REQUESTS: AtomicU32 = AtomicU32::new(0);
/// The process that has a watcher. A forked child has none.
static RUNS_IN: AtomicU32 = AtomicU32::new(0);
static IS_TELLING_OF_ERROR: AtomicBool = AtomicBool::new(false);

fn request(what: u32) {
    REQUESTS.fetch_or(what, Ordering::AcqRel);
    // SAFETY: the futex word is static.
    unsafe { libc::syscall(libc::SYS_futex, REQUESTS.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
}

/// Asks for a report while the program goes on. Safe in a signal handler.
pub fn request_report() {
    request(REPORT);
}

/// Ends the thread, and any report that it is making.
pub fn dismiss() {
    super::background::call_off();
    request(END);
    wait_while(END_WAIT_MS, || RUNS_IN.load(Ordering::Acquire) == std::process::id());
    REQUESTS.store(0, Ordering::Release);
}

/// Asks for a census at once, without the main thread.
pub fn request_census() {
    request(CENSUS);
}

/// Reports an error and waits, since a server kills a worker as soon as that says that it has failed. A worker that
/// trains is left alone: it may be looking for its batch size, and its launcher waits.
pub fn tell_of_error_and_wait(recorder: &Recorder) {
    if recorder.writer.steps().backward_passes == 0 {
        IS_TELLING_OF_ERROR.store(true, Ordering::Release);
        request(ERROR);
        wait_while(ERROR_WAIT_MS, || IS_TELLING_OF_ERROR.load(Ordering::Acquire));
    }
}

/// Has the cards sampled once more when the program exits, before the runtime ends its contexts and the libraries'
/// destructors run. This thread does it, since `exit` may have been called in a signal handler.
pub fn sample_last_at_exit() {
    extern "C" fn exiting() {
        let _errno = crate::sys::SavedErrno::new();
        if let Some(recorder) = recorder::for_signal_handler() {
            request(LAST_SAMPLE);
            wait_while(LAST_SAMPLE_WAIT_MS, || !recorder.are_cards_closed());
            recorder.close_cards();
        }
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(exiting) };
}

fn wait(until: Instant) {
    let left = until.saturating_duration_since(Instant::now());
    let timeout = libc::timespec { tv_sec: left.as_secs() as i64, tv_nsec: left.subsec_nanos().into() };
    // SAFETY: the futex word is static, and the timeout is valid.
    unsafe {
        libc::syscall(libc::SYS_futex, REQUESTS.as_ptr(), libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 0, &timeout)
    };
}

/// Whether every thread of the program has ended, so that only the watcher keeps the process alive.
fn is_last_thread(recorder: &Recorder) -> bool {
    let status = lock(&recorder.host).status();
    status.contains("State:\tZ") && status.contains("Threads:\t2\n")
}

/// Something that is done again and again.
struct Chore {
    period: Duration,
    due: Instant,
}

impl Chore {
    fn every(period: Duration) -> Self {
        Self { period, due: Instant::now() + period }
    }

    fn take_if_due(&mut self) -> bool {
        let is_due = self.due <= Instant::now();
        if is_due {
            *self = Self::every(self.period);
        }
        is_due
    }
}

fn watch(recorder: &'static Recorder, interval: Option<Duration>) {
    let (mut warnings, mut host_notes) = (Warnings::new(), NoteRing::<1>::default());
    let (mut sample, mut status_line) = (Chore::every(SAMPLE_PERIOD), interval.map(Chore::every));
    let mut copy = Chore { due: sample.due, ..Chore::every(COPY_PERIOD) };
    let (mut copy_check, mut restore_due) = (Chore::every(COPY_CHECK_PERIOD), Instant::now());
    loop {
        wait(status_line.as_ref().map_or(sample.due, |line| line.due.min(sample.due)));
        let requests = REQUESTS.swap(0, Ordering::AcqRel);
        if requests & END != 0 || !recorder::for_signal_handler().is_some_and(|own| std::ptr::eq(own, recorder)) {
            return;
        }
        super::attachment::current().into_iter().for_each(|attachment| (attachment.bind_new_modules)());
        let _caught = bus_errors::Caught::on(crate::sys::thread::current());
        super::truncation::has_lost(recorder);
        if requests & LAST_SAMPLE != 0 {
            recorder::if_started(Recorder::sample_cards);
            fit::with(fit::Fit::store);
            recorder.close_cards();
            continue;
        }
        if requests & ERROR != 0 {
            Reporter::of(recorder).into_iter().for_each(|reporter| warnings.tell_of_error(recorder, reporter));
            IS_TELLING_OF_ERROR.store(false, Ordering::Release);
        }
        if requests & CENSUS != 0 {
            holders::of(recorder).stand_in();
            if requests == CENSUS && Instant::now() < sample.due {
                continue;
            }
        }
        let (is_requested, is_sample_due) = (requests & REPORT != 0, sample.take_if_due());
        recorder::if_started(|recorder| {
            recorder.writer.note_sign_of_life();
            super::bypass::admit_all(recorder);
            holders::of(recorder).tick(recorder);
            let host_memory = lock(&recorder.host).sample();
            if let Some((used_bytes, limit_bytes)) = host_memory {
                let sample = HostMemory { elapsed_ms: recorder.writer.elapsed_ms(), used_bytes, limit_bytes };
                recorder.writer.add_note_to(&mut host_notes, &Note::HostMemory(sample));
            }
            fit::of(recorder).inspect(|fit| fit.store(recorder));
            if is_requested {
                holders::of(recorder).walk_and_wait(recorder, recorder::Reason::Report);
                recorder.sample_cards();
            } else {
                recorder.sample_cards_if_cheap();
            }
        });
        let began = Instant::now();
        if restore_due <= began {
            recorder::if_started(deletion::restore);
            restore_due = began + began.elapsed() * PAUSE_PER_RESTORE_TIME;
        }
        if is_last_thread(recorder) {
            return;
        }
        let is_line_due = status_line.as_mut().is_some_and(Chore::take_if_due);
        let Some(reporter) = Reporter::of(recorder) else { continue };
        let run_if_recording = |occasion| recorder::recording().map(|_| reporter.run(occasion));
        if is_requested {
            warnings.tell(reporter, Occasion::Request);
        }
        if is_line_due {
            run_if_recording(Occasion::Interval);
        }
        if reporter.publishes && copy.take_if_due() {
            run_if_recording(Occasion::Copy);
        } else if reporter.publishes && copy_check.take_if_due() {
            run_if_recording(if recorder.writer.is_deleted() { Occasion::Copy } else { Occasion::CopyIfMissing });
        }
        if is_sample_due && recorder::recording().is_some() {
            warnings.tick(recorder, reporter);
        }
    }
}

pub fn spawn(recorder: &'static Recorder, interval: Option<Duration>) {
    // The thread inherits the mask, so it takes none of the program's signals.
    let _blocked = SignalsBlocked::new();
    let run = move || {
        watch(recorder, interval);
        RUNS_IN.store(0, Ordering::Release);
    };
    RUNS_IN.store(recorder.pid, Ordering::Release);
    if std::thread::Builder::new().name("gpuleak".into()).spawn(run).is_err() {
        RUNS_IN.store(0, Ordering::Release);
        recorder.blind_spot("gpuleak could not start its thread, so it made no reports while the program ran.");
    }
}
