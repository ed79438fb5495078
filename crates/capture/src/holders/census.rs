//! One census: a walk in the process, and a walk in a sealed copy if that is too slow or trials are due.

use super::answers::{Answers, Occasion};
use super::deadline::{Deadline, TIME_LIMIT};
use super::search::{Reach, Search};
use super::tally::{Found, Tally};
use super::trials::{self, Scope};
use super::{copies, frameworks};
use crate::python::api::Gil;
use crate::recorder::{self, Budget, Recorder};
use crate::sys::sealed::{self, Mailbox};
use gpuleak_ledger::lock;
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{Trial, Trials};
use serde::{Deserialize, Serialize};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The limit on a walk in the process when a copy can take over: about what a copy and its page faults cost.
const TIME_LIMIT_BESIDE_A_COPY: Duration = Duration::from_millis(50);
/// Only a guard against a copy that never ends.
const COPY_LIFETIME: Duration = Duration::from_secs(120);
const CUT_SHORT: &str = "The search for holders stopped at its time limit, so some may be missing.";

/// Why a census is taken.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub occasion: Occasion,
    /// A report follows, so all sites matter. Otherwise only the site in `pile` is searched for deeply.
    pub is_for_report: bool,
    pub pile: RecordId,
    /// The census is taken even if earlier ones have used up the time budget.
    pub is_owed: bool,
    pub wants_trials: bool,
    /// All owners are tried, as after an error.
    pub is_survey: bool,
}

/// Has the frameworks list their memory from before attaching. Python's collector is off meanwhile.
/// It says whether it is to be called again at the next census.
pub type ListOlder = fn(&Recorder, Gil) -> bool;

/// What a copy posts.
#[derive(Serialize, Deserialize)]
enum Message {
    Found(Found),
    Trial(Trial),
}

/// A copy that has not been collected.
struct Pending {
    mailbox: Mailbox,
    request: Request,
    clock: u64,
    began: Instant,
    /// The walk in the process did not finish, so only the copy can serve this request.
    is_needed: bool,
}

#[derive(Default)]
pub struct Census {
    pub may_copy: AtomicBool,
    pub list_older: Mutex<Option<ListOlder>>,
    /// The time budgets for walks in the process: together under 0.5% of a long run.
    pub shallow_walks: Budget<300, 3>,
    deep_walks: Budget<200, 1>,
    /// The time budget for the copies themselves, which run on another core.
    copies: Budget<5000, 20>,
    /// The program's own objects were too many for a walk in the process.
    is_heap_large: AtomicBool,
    pending: Mutex<Option<Pending>>,
    answers: Mutex<Answers>,
    /// From the latest walk: for the address of each of PyTorch's modules, that of its model.
    pub models: Mutex<foldhash::HashMap<usize, usize>>,
}

impl Request {
    fn misses_much(self, tally: &Tally) -> bool {
        tally.misses_much((!self.is_for_report && !self.occasion.ran_out).then_some(self.pile))
    }

    fn scope(self) -> Option<Scope> {
        self.wants_trials.then_some(match (self.occasion.ran_out, self.is_survey) {
            (true, _) => Scope::Everything,
            (_, true) => Scope::Survey,
            _ => Scope::Growth,
        })
    }
}

/// All that a copy does.
fn work_in_copy(search: &Search, mut tally: Tally, request: Request, mailbox: &Mailbox) {
    recorder::stop();
    copies::restart_python(search.gil);
    let post = |message| mailbox.post(&serde_json::to_vec(&message).unwrap_or_default());
    search.run(&mut tally, Deadline::after(COPY_LIFETIME), |tally| request.misses_much(tally));
    post(Message::Found(tally.finish()));
    if let Some(scope) = request.scope() {
        trials::run(search, &tally, scope, |trial| post(Message::Trial(trial)));
    }
}

impl Census {
    fn store(&self, recorder: &Recorder, found: Found, request: Request) {
        found.shapes.into_iter().for_each(|(site, bytes, shape)| recorder.note_shape(site, bytes, shape));
        recorder.name_modules(found.module_names.into_iter().collect());
        *lock(&self.models) = found.models.into_iter().collect();
        if request.is_for_report || request.occasion.ran_out {
            recorder.store_shapes();
        }
        lock(&self.answers).update(&recorder.writer, found.holders, request.occasion);
    }

    fn can_copy(&self, recorder: &Recorder, search: &Search, request: Request) -> bool {
        self.may_copy.load(Relaxed)
            && (request.is_owed || self.copies.is_left(&recorder.writer))
            && copies::is_safe(recorder, search.python, request.is_owed)
    }

    /// Takes a census under the GIL. A copy may still be at work afterwards: see [`Self::collect`].
    pub fn take(&self, recorder: &Recorder, gil: Gil, request: Request) -> Option<()> {
        let (began, mut search) = (Instant::now(), Search::begin(gil, crate::python::interpreter()?)?);
        let list_older = lock(&self.list_older).take();
        let again = list_older.filter(|list| list(recorder, gil));
        *lock(&self.list_older) = again;
        let can_copy = self.can_copy(recorder, &search, request) && (request.wants_trials || !request.is_for_report);
        let blocks = Tally::blocks_of(recorder);
        let mut tally = Tally::new(&blocks, recorder);
        let (mut reach, mut deep_began) = (Reach::PartOfTheProgram, std::cell::Cell::new(None));
        // After an error the process may be killed before a copy has answered, so it has the whole time for its own walk.
        let relies_on_copy = can_copy && !request.occasion.ran_out;
        let walks_here = !(relies_on_copy && self.is_heap_large.load(Relaxed));
        if walks_here {
            let may_go_deep = request.is_owed || self.deep_walks.is_left(&recorder.writer);
            let goes_deeper = |tally: &Tally| {
                deep_began.set(deep_began.get().or(Some(Instant::now())));
                may_go_deep && request.misses_much(tally)
            };
            let limit = if relies_on_copy { TIME_LIMIT_BESIDE_A_COPY } else { TIME_LIMIT };
            search.list_locals();
            reach = search.run(&mut tally, Deadline::after(limit), goes_deeper);
            self.is_heap_large.store(reach == Reach::PartOfTheProgram, Relaxed);
        }
        let deep_time = deep_began.get_mut().inspect(|&began| self.deep_walks.charge(began)).map(|it| it.elapsed());
        let mut found = tally.finish();
        found.holders.sites.retain(|_| walks_here);
        found.holders.frameworks = frameworks::describe(gil, search.python, recorder, &tally);
        found.holders.is_collector_off = !search.was_collector_on;
        self.store(recorder, found, request);

        // At the end of a run in which nothing grew or failed, the holders are not worth waiting for.
        let Occasion { ran_out, is_exit } = request.occasion;
        let has_question = !is_exit || ran_out || request.wants_trials && tally.has_grown_blocks();
        let is_needed = has_question && reach != Reach::AllThatWasWanted;
        let has_trials = request.scope().is_some_and(|scope| scope != Scope::Growth || trials::has_grown_owner(&tally));
        let has_copy = can_copy && (is_needed || has_trials) && {
            search.list_locals();
            self.start_copy(recorder, &search, request, is_needed)
        };
        if is_needed && !has_copy && request.is_for_report {
            recorder.blind_spot(CUT_SHORT);
        }
        self.shallow_walks.charge(began + deep_time.unwrap_or_default());
        Some(())
    }

    fn start_copy(&self, recorder: &Recorder, search: &Search, request: Request, is_needed: bool) -> bool {
        // Blocks may have come and gone on other threads during the walk.
        let blocks = Tally::blocks_of(recorder);
        let (tally, clock) = (Tally::new(&blocks, recorder), recorder.writer.clock());
        let Some(mailbox) = Mailbox::new() else { return false };
        let has_started = sealed::start(&mailbox, COPY_LIFETIME, || work_in_copy(search, tally, request, &mailbox));
        if has_started {
            *lock(&self.pending) = Some(Pending { mailbox, request, clock, began: Instant::now(), is_needed });
        }
        has_started
    }

    /// The request of the copy that has not been collected yet.
    pub fn pending(&self) -> Option<Request> {
        lock(&self.pending).as_ref().map(|pending| pending.request)
    }

    /// Stores the results of a copy that has ended.
    pub fn collect(&self, recorder: &Recorder) {
        // The lock is kept, so that a second caller returns only once the results are stored.
        let mut slot = lock(&self.pending);
        let Some(Pending { mailbox, request, clock, began, is_needed }) = slot.take_if(|_| !sealed::is_running())
        else {
            return;
        };
        self.copies.charge(began);
        let (mut trials, mut has_answer) = (Trials { clock, trials: Vec::new() }, false);
        for message in mailbox.lines().filter_map(|line| serde_json::from_slice(line).ok()) {
            match message {
                Message::Found(mut found) => {
                    (has_answer, found.holders.is_collector_off) = (true, lock(&self.answers).is_collector_off());
                    self.store(recorder, found, request);
                }
                Message::Trial(trial) => trials.trials.push(trial),
            }
        }
        if request.wants_trials {
            lock(&self.answers).store_trials(&recorder.writer, trials, request.occasion);
        }
        if is_needed && !has_answer && request.is_for_report {
            recorder.blind_spot(CUT_SHORT);
        }
        // Where the kernel or a sandbox refuses the seal, it always will.
        self.may_copy.fetch_and(!sealed::was_refused(&mailbox), Relaxed);
    }
}
