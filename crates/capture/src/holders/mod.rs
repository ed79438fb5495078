//! Naming what keeps arrays alive: a short, read-only walk from Python's roots, under the GIL.
//!
//! It runs as a pending call, when something looks worth it, because locals are gone by the time of exit. It runs none
//! of the program's code and keeps no reference.

mod answers;
mod arrays;
mod bounds;
mod cycles;
mod deadline;
mod frameworks;
mod graphs;
mod heap;
mod module_names;
mod notebook;
mod paths;
mod roots;
mod seen_set;
mod tally;
mod walk;

use crate::python::api::{Api, Gil, Method, Raw};
use crate::python::interpreter;
use crate::recorder::{self, Budget, PerRecording, Reason, Recorder};
use gpuleak_linux::Uncancellable;
use gpuleak_linux::wait::wait_while;
use gpuleak_recording::RecordId;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Instant;
use tally::Tally;
use walk::Walk;

const REQUEST_WAIT_MS: u32 = 500;

#[derive(Default)]
pub struct Holders {
    is_on: bool,
    is_queued: AtomicBool,
    is_wanted: AtomicBool,
    pile: AtomicU32,
    /// The largest pile that has been asked about, and whether no walk has seen it yet.
    largest_pile: AtomicU64,
    has_larger_pile: AtomicBool,
    ran_out: AtomicBool,
    ran_out_before: AtomicBool,
    for_report: AtomicBool,
    is_exiting: AtomicBool,
    /// Together under 0.5% of a long run.
    shallow_walks: Budget<300, 3>,
    deep_walks: Budget<200, 1>,
    answers: Mutex<answers::Answers>,
    /// From the latest walk: for the address of each of PyTorch's modules, that of its model.
    pub models: Mutex<foldhash::HashMap<usize, usize>>,
}

static HOLDERS: PerRecording<Holders> = PerRecording::new();
static AT_EXIT: Method = Method::new(c"gpuleak_at_exit", at_exit);
/// Python's, so a forked child inherits it.
static IS_AT_EXIT_REGISTERED: AtomicBool = AtomicBool::new(false);

/// The walks of a recording. They are off unless [`turn_on`] comes first.
pub fn of(recorder: &Recorder) -> &'static Holders {
    HOLDERS.of(recorder)
}

pub fn turn_on(recorder: &Recorder) {
    HOLDERS.set(recorder, Holders { is_on: true, ..Holders::default() });
}

impl Holders {
    /// Arranges to be called when Python exits.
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
            Reason::Report => self.for_report.store(true, Relaxed),
        }
        self.is_wanted.store(true, Relaxed);
        self.start();
    }

    /// Gives the main thread a moment to walk. It may be busy in native code.
    pub fn walk_and_wait(&self) {
        self.ask(Reason::Report);
        wait_while(REQUEST_WAIT_MS, || self.is_queued.load(Relaxed) && self.for_report.load(Relaxed));
    }

    /// Walks for a report, on this thread.
    pub fn walk_now(&self, recorder: &Recorder, gil: Gil) {
        self.for_report.store(true, Relaxed);
        self.is_wanted.store(self.is_on, Relaxed);
        self.walk_if_wanted(recorder, gil);
    }

    fn walk(&self, recorder: &Recorder, gil: Gil) -> Option<()> {
        let (for_report, ran_out, pile) =
            (self.for_report.load(Relaxed), self.ran_out.swap(false, Relaxed), self.pile.swap(0, Relaxed));
        // The first failure is explained whatever the earlier walks have cost.
        let is_owed = for_report || ran_out && !self.ran_out_before.swap(true, Relaxed);
        // So is a pile that is twice any before, which cannot happen often.
        let is_larger = self.has_larger_pile.swap(false, Relaxed);
        let python = interpreter().filter(|_| is_owed || is_larger || self.shallow_walks.is_left(&recorder.writer))?;
        if python.layout.is_free_threaded() {
            recorder.blind_spot(
                "Holders are not named on a free-threaded Python, where other threads cannot be held still.",
            );
            return None;
        }
        recorder.alarms.has_piled_up.store(false, Relaxed);
        let began = Instant::now();
        // A collection would run the program's finalisers.
        let collector = gil.loaded_module(c"gc")?;
        let was_enabled = collector.call(c"isenabled")?.is_true()?;
        collector.call(c"disable")?;
        let mut shallow_began = began;
        let walked = catch_unwind(AssertUnwindSafe(|| {
            let mut walk = Walk::new(gil, python, deadline::Deadline::after(deadline::TIME_LIMIT));
            let mut tally = Tally::new(recorder);
            walk.start_at_program(&mut tally);

            let deep_began = Instant::now();
            let misses_much = |tally: &Tally| tally.misses_much((!for_report && !ran_out).then_some(RecordId(pile)));
            if misses_much(&tally) && (is_owed || self.deep_walks.is_left(&recorder.writer)) {
                walk.start_at_cycles(&collector, true, &mut tally);
                if misses_much(&tally) {
                    walk.start_at_libraries(&mut tally);
                    walk.start_at_cycles(&collector, false, &mut tally);
                    tally.is_thorough = !walk.is_incomplete();
                }
                self.deep_walks.charge(deep_began);
                shallow_began += deep_began.elapsed();
            }
            if for_report && walk.is_incomplete() {
                recorder.blind_spot("The search for holders stopped at its time limit, so some may be missing.");
            }
            let found = tally.finish(frameworks::describe(gil, python, recorder, &tally));
            recorder.name_modules(tally.modules.names);
            *gpuleak_ledger::lock(&self.models) = tally.modules.models;
            if for_report || ran_out {
                recorder.store_shapes();
            }
            let occasion = answers::Occasion { ran_out, is_exit: self.is_exiting.load(Relaxed) };
            gpuleak_ledger::lock(&self.answers).update(&recorder.writer, found, occasion);
        }));
        self.shallow_walks.charge(shallow_began);
        if was_enabled {
            collector.call(c"enable");
        }
        walked.map_err(|_| recorder::give_up()).ok()
    }

    fn walk_if_wanted(&self, recorder: &Recorder, gil: Gil) {
        let _errno = crate::sys::SavedErrno::new();
        let _caught = crate::sys::bus_errors::Caught::on(crate::sys::thread::current());
        let for_report = self.for_report.load(Relaxed);
        if self.is_wanted.swap(false, Relaxed) {
            self.walk(recorder, gil);
        }
        if for_report {
            self.for_report.store(false, Relaxed);
        }
    }
}

/// Python is finalised by the time of C's exit handlers. Fails only with an exception that is the program's, such as
/// a `KeyboardInterrupt` during an import.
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
        of(recorder).is_exiting.store(true, Relaxed);
        of(recorder).walk_now(recorder, gil);
        recorder::if_started(Recorder::sample_cards);
        recorder::if_started(|recorder| recorder.exit_clock.set(recorder.writer.clock()));
    }
    gil.none()
}
