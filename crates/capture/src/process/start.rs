//! Starting the recording, at the first use of CUDA.

use super::reporter::{self, Reporter};
use super::settings::Settings;
use super::stderr::say;
use super::{attachment, bypass, end, folder, identity, origin, signals, watcher};
use crate::recorder::{self, Listeners, Reason, Recorder};
use crate::sys::{fork, helper, thread};
use crate::{fit, holders};
use gpuleak_recording::SiteKind;
use gpuleak_recording::notes::Process;
use gpuleak_recording::request::Delivery;

/// Like [`recorder::if_started`], but starts the recording if this is the process's first use of CUDA.
#[inline]
pub fn starting<R>(record: impl FnOnce(&'static Recorder) -> R) -> Option<R> {
    let recorder = recorder::recording().or_else(start)?;
    recorder::guarded(|| record(recorder))
}

/// Like [`starting`], for the hot path of every allocation. `record` must hold off cancellation on its rare paths.
#[inline(always)]
pub fn starting_lightly(record: impl FnOnce(&'static Recorder)) {
    if let Some(recorder) = recorder::recording().or_else(start) {
        recorder::guarded_lightly(|| record(recorder));
    }
}

/// Counts a framework's array against the calling stack, and starts the recording if need be.
#[inline(always)]
pub fn array_allocated(kind: impl FnOnce() -> SiteKind, address: u64, bytes: u64) {
    starting_lightly(
        #[inline(always)]
        move |recorder| _ = recorder.array_allocated(kind(), address, bytes),
    );
}

#[cold]
fn start() -> Option<&'static Recorder> {
    if !recorder::has_begun() && attachment::may_record() {
        recorder::guarded(start_once);
    }
    recorder::recording()
}

fn start_once() {
    // Loader calls come before the race is decided: a loser may hold the loader's lock while it waits for the winner.
    let _ = crate::python::find();
    crate::driver::pin();
    let program = reporter::Program::locate(&origin::get().folder);
    if recorder::claim_start() {
        let Some((recorder, settings)) = create(program) else { return recorder::stop() };
        recorder::publish(recorder);
        activate(recorder, &settings);
    }
}

/// Asks for a census, also without the main thread, which may only be waiting for the thread that is at work.
fn on_alarm(recorder: &Recorder, reason: Reason) {
    holders::of(recorder).ask(reason);
    // SAFETY: takes nothing and cannot fail.
    let is_main_thread = || unsafe { libc::syscall(libc::SYS_gettid) } == i64::from(recorder.pid);
    if !matches!(reason, Reason::Peak) && !thread::current().runs_backward_passes.get() && !is_main_thread() {
        watcher::request_census();
    }
}

/// Creates the recording. Other threads wait for this, so it must call neither loader nor driver.
fn create(program: Option<reporter::Program>) -> Option<(&'static Recorder, Settings)> {
    // A child would inherit the lock on the panic hook, and the one that says that this process is running.
    let _no_fork = fork::HeldOff::new();
    std::panic::set_hook(Box::new(|fault| {
        say(format_args!("recording stopped by a fault in gpuleak; the program goes on. Please report this: {fault}"));
    }));
    let settings = Settings::from_environment();
    let (start, process) = (&origin::get().folder, identity::describe(&settings));
    let (writer, published_in) = match fit::request() {
        Some(request) => (folder::create_in(&request.folder, &process).ok()?, None),
        None => folder::create_recording(&settings, start, &process)?,
    };
    let delivery = Delivery {
        published_in,
        is_quiet: settings.is_quiet,
        keeps_only_problems: settings.keeps_only_problems,
        is_deleted: false,
    };
    // Under `gpuleak fit` the command makes the report.
    let reporter = program.filter(|_| !fit::is_asked_for()).and_then(|it| Reporter::new(it, writer.path(), &delivery));
    if (reporter.is_none() || helper::is_under_valgrind()) && !fit::is_asked_for() {
        let why = if reporter.is_none() { "cannot find its own library" } else { "runs under Valgrind" };
        say(format_args!("{why}, so no report will be printed. Run: gpuleak report {}", writer.path().display()));
    }
    let is_worker = origin::get().pid != process.pid || Process::is_spawned_by(&process.command);
    let after_error = (is_worker && !fit::is_asked_for()).then_some(watcher::tell_of_error_and_wait as fn(&Recorder));
    let listeners = Listeners { on_alarm, on_nvml_started: watcher::sample_last_at_exit };
    writer.see_uses_from(0);
    let recorder = &*Box::leak(Box::new(Recorder::new(writer, listeners)));
    reporter.into_iter().for_each(|reporter| reporter.serve(recorder));
    fit::turn_on_if_asked(recorder);
    if settings.names_holders || fit::is_asked_for() {
        let list_older = attachment::current().map(|attachment| attachment.list_older);
        holders::turn_on(recorder, settings.runs_trials && !fit::is_asked_for(), after_error, list_older);
    }
    Some((recorder, settings))
}

/// Everything that can wait until other threads are recording.
fn activate(recorder: &'static Recorder, settings: &Settings) {
    end::reset_after_fork();
    recorder.find_python();
    bypass::admit_all(recorder);
    holders::of(recorder).start();
    signals::stand_in(settings.request_signal);
    recorder.store_early_notes();
    watcher::spawn(recorder, settings.interval);
}
