//! Naming what keeps arrays alive: a read-only walk from Python's roots, under the GIL, and trials in a sealed copy.
//!
//! This file decides when. A census runs as a pending call when the recorder raises an alarm, because locals are gone
//! by the time of exit. In the process itself it runs none of the program's code and keeps no reference.

mod answers;
mod arrays;
mod bounds;
mod census;
mod copies;
mod cycles;
mod deadline;
mod frameworks;
mod gradients;
mod graphs;
mod heap;
mod module_names;
mod notebook;
mod optimizers;
mod owners;
mod paths;
mod references;
mod roots;
mod search;
mod seen_set;
mod stand_in;
mod tally;
mod tracked;
mod trials;
mod walk;

pub use arrays::numba_address;
pub use census::ListOlder;
pub use tracked::Tracked;

use crate::python::api::{Api, Gil, Method, Raw};
use crate::python::interpreter;
use crate::recorder::{self, PerRecording, Reason, Recorder};
use crate::sys::stacks::wiping_after;
use crate::sys::{SavedErrno, bus_errors, sealed, thread};
use answers::Occasion;
use census::{Census, Request};
use gpuleak_linux::Uncancellable;
use gpuleak_linux::wait::wait_while;
use gpuleak_recording::RecordId;
use stand_in::{StandIn, Work};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

/// How long a report waits for the main thread, for any thread to get the GIL, and for a copy's results.
const MAIN_THREAD_WAIT_MS: u32 = 100;
const GIL_WAIT_MS: u32 = 400;
const COPY_WAIT_MS: u32 = 4000;
/// A survey's wait for its copy. Someone who attaches waits at the terminal, and would rather skip the last trials.
const SURVEY_WAIT_MS: u32 = 2000;
/// How long Python's exit waits for another thread's walk, which has a shorter time limit of its own.
const OTHER_WALK_WAIT_MS: u32 = 10_000;
/// This many errors get a census whatever earlier walks have cost, and then one after each such pause. So a person who
/// retries gets each error explained, and a loop that keeps catching errors does not.
const OWED_ERRORS: u32 = 4;
const OWED_ERROR_PAUSE_MS: u64 = 5000;

#[derive(Default)]
pub struct Holders {
    is_on: bool,
    after_error: Option<fn(&Recorder)>,
    is_queued: AtomicBool,
    is_wanted: AtomicBool,
    /// A walk was also wanted when the watcher last woke.
    is_overdue: AtomicBool,
    pile: AtomicU32,
    /// The largest pile that has been asked about, and whether no walk has seen it yet.
    largest_pile: AtomicU64,
    has_larger_pile: AtomicBool,
    ran_out: AtomicBool,
    /// One more than the clock at the census of the latest error.
    error_census: AtomicU64,
    /// How many errors have had a census, and when the latest did.
    explained_errors: AtomicU32,
    explained_at_ms: AtomicU64,
    for_report: AtomicBool,
    wants_trials: AtomicBool,
    wants_survey: AtomicBool,
    /// The thread that runs Python's exit callbacks, once it does.
    exiting_thread: AtomicPtr<thread::Thread>,
    is_walking: AtomicBool,
    stand_in: StandIn,
    census: Census,
}

static HOLDERS: PerRecording<Holders> = PerRecording::new();
static AT_EXIT: Method = Method::new(c"gpuleak_at_exit", at_exit);
/// The callback is registered in Python's state, so a forked child inherits it.
static IS_AT_EXIT_REGISTERED: AtomicBool = AtomicBool::new(false);

/// The stand-in thread's work. A copy dies with the thread that made it, so that thread waits for the copy.
static ON_STAND_IN: Work = Work {
    with_gil: |gil| _ = recorder::recording().map(|recorder| of(recorder).walk_if_wanted(recorder, gil)),
    afterwards: || {
        wait_while(u32::MAX, sealed::is_running);
        recorder::if_started(|recorder| of(recorder).census.collect(recorder));
    },
};

/// The walks of a recording. They are off unless [`turn_on`] comes first.
pub fn of(recorder: &Recorder) -> &'static Holders {
    HOLDERS.of(recorder)
}

/// `after_error` is called once the first error's census has begun, before the program's handler runs.
/// `list_older` is called before the first walk.
pub fn turn_on(recorder: &Recorder, may_copy: bool, after_error: Option<fn(&Recorder)>, list_older: Option<ListOlder>) {
    let holders = Holders { is_on: true, after_error, ..Holders::default() };
    *gpuleak_ledger::lock(&holders.census.list_older) = list_older;
    holders.census.may_copy.store(may_copy, Relaxed);
    HOLDERS.set(recorder, holders);
}

impl Holders {
    /// Queues the pending call, which registers the exit callback and takes any census that is wanted.
    pub fn start(&self) {
        // After finalisation the call would crash. The queue is short, so only one is ever outstanding.
        if self.is_on && interpreter().is_some_and(|python| python.is_running()) && !self.is_queued.swap(true, Relaxed)
        {
            // SAFETY: it may be called from any thread, without the GIL.
            let is_queued = Api::get()
                .is_some_and(|api| unsafe { (api.Py_AddPendingCall)(pending_call, std::ptr::null_mut()) } == 0);
            self.is_queued.store(is_queued, Relaxed);
        }
    }

    /// Has the main thread walk when it next runs Python. Not for a signal handler.
    #[cold]
    pub fn ask(&self, reason: Reason) {
        let _uncancellable = Uncancellable::new();
        match reason {
            Reason::Peak => {}
            Reason::Pile(site, blocks) => {
                self.pile.store(site.0, Relaxed);
                self.has_larger_pile.fetch_or(self.largest_pile.fetch_max(blocks, Relaxed) < blocks, Relaxed);
            }
            Reason::OutOfMemory => self.ran_out.store(true, Relaxed),
            Reason::Survey => [&self.for_report, &self.wants_survey].into_iter().for_each(|it| it.store(true, Relaxed)),
            Reason::Report => [&self.for_report, &self.wants_trials].into_iter().for_each(|it| it.store(true, Relaxed)),
        }
        self.is_wanted.store(self.is_on, Relaxed);
        self.start();
    }

    /// Has a thread of gpuleak's take the census that is wanted. Not for a hook.
    pub fn stand_in(&'static self) {
        // The pending call registers the exit callback, which must dismiss the stand-in before Python shuts down.
        let is_guarded = IS_AT_EXIT_REGISTERED.load(Relaxed) || self.is_queued.load(Relaxed);
        let is_possible = interpreter().is_some_and(|python| python.is_at_least_3_9 && python.is_running());
        if self.is_wanted.load(Relaxed) && is_guarded && is_possible {
            self.stand_in.start(&ON_STAND_IN);
        }
    }

    /// For the watcher, about once a second.
    pub fn tick(&'static self, recorder: &Recorder) {
        self.census.collect(recorder);
        if self.is_overdue.swap(self.is_wanted.load(Relaxed), Relaxed) {
            self.stand_in();
        }
        if recorder.alarms.has_piled_up.load(Relaxed) {
            self.ask(Reason::Peak);
        }
    }

    /// Waits a bounded time for a census with trials, since the program may be busy in native code. For the watcher.
    pub fn walk_and_wait(&'static self, recorder: &Recorder, reason: Reason) {
        let is_survey = matches!(reason, Reason::Survey);
        if is_survey {
            self.ask(reason);
        }
        self.ask(Reason::Report);
        let is_waiting = || self.is_on && self.is_queued.load(Relaxed) && self.for_report.load(Relaxed);
        wait_while(MAIN_THREAD_WAIT_MS, is_waiting);
        self.stand_in();
        wait_while(GIL_WAIT_MS, is_waiting);
        self.end_copy_within(recorder, if is_survey { SURVEY_WAIT_MS } else { COPY_WAIT_MS });
    }

    /// Gives a copy a moment to finish, and stores what it has found by then.
    pub fn wait_for_copy(&self, recorder: &Recorder) {
        self.end_copy_within(recorder, COPY_WAIT_MS);
    }

    fn end_copy_within(&self, recorder: &Recorder, wait_ms: u32) {
        wait_while(wait_ms, sealed::is_running);
        sealed::stop();
        self.census.collect(recorder);
    }

    /// Walks for a report, on this thread.
    pub fn walk_now(&self, recorder: &Recorder, gil: Gil) {
        let is_about_an_error = |request: Request| request.occasion.ran_out;
        if self.census.pending().is_some_and(is_about_an_error) {
            recorder::guarded(|| self.wait_for_copy(recorder));
        }
        self.for_report.store(true, Relaxed);
        self.is_wanted.store(self.is_on, Relaxed);
        self.walk_if_wanted(recorder, gil);
        recorder::guarded(|| self.wait_for_copy(recorder));
    }

    /// For the address of each of PyTorch's modules, that of its model.
    pub fn models(&self) -> foldhash::HashMap<usize, usize> {
        gpuleak_ledger::lock(&self.census.models).clone()
    }

    fn walk(&self, recorder: &Recorder, gil: Gil) -> Option<()> {
        let (is_for_report, ran_out) = (self.for_report.load(Relaxed), self.ran_out.load(Relaxed));
        let now_ms = recorder.writer.elapsed_ms();
        let is_rare = self.explained_errors.load(Relaxed) < OWED_ERRORS
            || now_ms.saturating_sub(self.explained_at_ms.load(Relaxed)) > OWED_ERROR_PAUSE_MS;
        let is_owed = is_for_report || ran_out && is_rare;
        // A pile twice as large as any before gets a walk regardless of the budget, since doubling cannot happen often.
        let is_due = self.has_larger_pile.load(Relaxed) || self.census.shallow_walks.is_left(&recorder.writer);
        let python = interpreter().filter(|_| is_owed || is_due && (ran_out || !sealed::is_running()))?;
        if python.layout.is_free_threaded() {
            recorder.blind_spot(
                "Holders are not named on a free-threaded Python, where other threads cannot be held still.",
            );
            return None;
        }
        sealed::stop();
        self.census.collect(recorder);
        for flag in [&self.ran_out, &self.has_larger_pile, &recorder.alarms.has_piled_up] {
            flag.store(false, Relaxed);
        }
        let occasion = Occasion { ran_out, is_exit: !self.exiting_thread.load(Relaxed).is_null() };
        let now = recorder.writer.clock() + 1;
        let is_answered = !ran_out && self.error_census.load(Relaxed) == now;
        let after_error = self.after_error.filter(|_| ran_out && self.explained_errors.load(Relaxed) == 0);
        if ran_out {
            self.error_census.fetch_max(now, Relaxed);
            self.explained_errors.fetch_add(1, Relaxed);
            self.explained_at_ms.store(now_ms, Relaxed);
        }
        let is_survey = self.wants_survey.swap(false, Relaxed);
        let wants_trials =
            (self.wants_trials.swap(false, Relaxed) || ran_out || occasion.is_exit) && !is_answered || is_survey;
        let pile = RecordId(self.pile.swap(0, Relaxed));
        let taken = self.census.take(
            recorder,
            gil,
            Request { occasion, is_for_report, pile, is_owed, wants_trials, is_survey },
        );
        after_error.filter(|_| !occasion.is_exit).into_iter().for_each(|tell| tell(recorder));
        taken
    }

    /// Python is about to end its other threads by unwinding, which aborts the process if one of them is in a walk.
    fn end_other_walks(&self, gil: Gil) {
        self.stand_in.dismiss(gil);
        self.exiting_thread.store(std::ptr::from_ref(thread::current()).cast_mut(), Relaxed);
        if self.is_walking.load(Relaxed) {
            gil.without(|| wait_while(OTHER_WALK_WAIT_MS, || self.is_walking.load(Relaxed)));
        }
    }

    fn walk_if_wanted(&self, recorder: &Recorder, gil: Gil) {
        let (_errno, _caught) = (SavedErrno::new(), bus_errors::Caught::on(thread::current()));
        let exiting = self.exiting_thread.load(Relaxed);
        let is_too_late = !exiting.is_null() && !std::ptr::eq(exiting, thread::current());
        // A framework's destructor may give up the GIL in the middle of another thread's walk.
        if is_too_late || self.is_walking.swap(true, Relaxed) {
            return;
        }
        let for_report = self.for_report.load(Relaxed);
        self.is_overdue.store(false, Relaxed);
        if self.is_wanted.swap(false, Relaxed) {
            _ = catch_unwind(AssertUnwindSafe(|| wiping_after(|| self.walk(recorder, gil))))
                .map_err(|_| recorder::give_up());
        }
        if for_report {
            self.for_report.store(false, Relaxed);
        }
        self.is_walking.store(false, Relaxed);
    }
}

/// Registers with `atexit`, since Python is finalised by the time of C's exit handlers. Fails only with an exception
/// that is the program's, such as a `KeyboardInterrupt` during an import.
fn register_at_exit(gil: Gil) -> Result<(), ()> {
    let missing: Vec<_> = [c"gc", c"atexit"].into_iter().filter(|name| gil.loaded_module(name).is_none()).collect();
    // The import system's locks cannot be taken again from inside itself. The next pending call tries anew.
    let innermost = interpreter().and_then(|python| python.frames().next());
    if !missing.is_empty() && innermost.is_some_and(|frame| frame.file().units.starts_with(b"<frozen importlib")) {
        return Ok(());
    }
    missing.into_iter().try_for_each(|name| gil.import_or_raise(name))?;
    let register = || gil.loaded_module(c"atexit")?.attribute(c"register")?.apply(&gil.function(&AT_EXIT)?);
    register();
    IS_AT_EXIT_REGISTERED.store(true, Relaxed);
    Ok(())
}

extern "C-unwind" fn pending_call(_: Raw) -> c_int {
    // SAFETY: pending calls run with the GIL.
    let (Some(recorder), Some(gil)) = (recorder::recording(), unsafe { Gil::assume() }) else { return 0 };
    let holders = of(recorder);
    let mut status = 0;
    if interpreter().is_some_and(|python| python.is_running()) {
        match IS_AT_EXIT_REGISTERED.load(Relaxed) || register_at_exit(gil).is_ok() {
            true => holders.walk_if_wanted(recorder, gil),
            false => status = -1,
        }
    }
    holders.is_queued.store(false, Relaxed);
    status
}

extern "C-unwind" fn at_exit(_: Raw, _: Raw, _: Raw) -> Raw {
    // SAFETY: Python calls this with the GIL, and the API was found before it was registered.
    let Some(gil) = (unsafe { Gil::assume() }) else { return std::ptr::null_mut() };
    if let Some(recorder) = recorder::recording() {
        of(recorder).end_other_walks(gil);
        of(recorder).walk_now(recorder, gil);
        recorder::if_started(Recorder::sample_cards);
        recorder::if_started(|recorder| recorder.exit_clock.set(recorder.writer.clock()));
    }
    gil.none()
}
