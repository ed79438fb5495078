//! When to tell a running program's user of a problem.

use super::reporter::Reporter;
use super::stderr;
use crate::holders;
use crate::recorder::{self, Recorder};
use gpuleak_recording::notes::Note;
use gpuleak_recording::request::Occasion;
use std::time::{Duration, Instant};

const ERROR_SECONDS: u32 = 3;
const LEAST_PAUSE: Duration = Duration::from_millis(2500);
/// Keeps the checks, which run in another process, to a small share of one core.
const PAUSE_PER_CHECK_TIME: u32 = 30;
const FIRST_PAUSE_AFTER_WARNING: Duration = Duration::from_secs(600);

pub struct Warnings {
    next_check: Instant,
    /// The last check found a leak. A cache that is still filling looks the same, so a second one must agree.
    is_suspicious: bool,
    pause_after_warning: Duration,
    seconds_since_error: u32,
    /// The reports that are in the report file, but have not reached stderr yet.
    unheard: Vec<Occasion>,
}

impl Warnings {
    pub fn new() -> Self {
        Self {
            next_check: Instant::now() + LEAST_PAUSE,
            is_suspicious: false,
            pause_after_warning: FIRST_PAUSE_AFTER_WARNING,
            seconds_since_error: 0,
            unheard: Vec::new(),
        }
    }

    /// Runs the reporter, and again later if it could not print. Says whether it found the problem that it was run for.
    pub fn tell(&mut self, reporter: &Reporter, occasion: Occasion) -> bool {
        let outcome = reporter.run(occasion);
        self.unheard.retain(|&earlier| earlier != occasion);
        if outcome.is_unheard && (outcome.is_found || occasion == Occasion::Request) {
            self.unheard.push(occasion);
        }
        outcome.is_found
    }

    /// Reports the first error, which is then not due any more.
    pub fn tell_of_error(&mut self, recorder: &Recorder, reporter: &Reporter) {
        self.seconds_since_error = ERROR_SECONDS;
        recorder::guarded(|| holders::of(recorder).wait_for_copy(recorder));
        self.tell(reporter, Occasion::FirstError);
    }

    /// To be called once a second.
    pub fn tick(&mut self, recorder: &Recorder, reporter: &Reporter) {
        if let Some(&occasion) = self.unheard.first()
            && stderr::find().is_some_and(|fd| stderr::has_room(fd, Duration::ZERO))
        {
            self.tell(reporter, occasion);
        }
        // A program that dies of its first error gets its report then, and needs no warning.
        self.seconds_since_error =
            if recorder.alarms.has_run_out() { self.seconds_since_error.saturating_add(1) } else { 0 };
        if self.seconds_since_error == ERROR_SECONDS {
            self.tell_of_error(recorder, reporter);
        }
        let began = Instant::now();
        if began < self.next_check || !(recorder.alarms.take_growth() || self.is_suspicious) {
            return;
        }
        let found = if self.is_suspicious {
            recorder::guarded(|| {
                holders::of(recorder).walk_and_wait(recorder, recorder::Reason::Report);
                recorder.sample_cards();
            });
            self.tell(reporter, Occasion::LeakWarning)
        } else {
            reporter.run(Occasion::LeakCheck).is_found
        };
        let has_warned = found && self.is_suspicious;
        self.is_suspicious = found && !has_warned;
        self.next_check = began + LEAST_PAUSE.max(began.elapsed() * PAUSE_PER_CHECK_TIME);
        if has_warned {
            recorder::guarded(|| recorder.writer.add_note(&Note::Warned(recorder.writer.elapsed_ms())));
            self.next_check += self.pause_after_warning;
            self.pause_after_warning = self.pause_after_warning.saturating_mul(4);
        }
    }
}
