//! When to tell a running program's user of a problem.

use super::reporter::Reporter;
use crate::recorder::Recorder;
use gpuleak_report::Occasion;
use std::time::{Duration, Instant};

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
}

impl Warnings {
    pub fn new() -> Self {
        Self {
            next_check: Instant::now() + LEAST_PAUSE,
            is_suspicious: false,
            pause_after_warning: FIRST_PAUSE_AFTER_WARNING,
            seconds_since_error: 0,
        }
    }

    /// To be called once a second.
    pub fn tick(&mut self, recorder: &Recorder, reporter: &Reporter) {
        // A program that dies of its first error gets its report then, and needs no warning.
        self.seconds_since_error =
            if recorder.alarms.has_run_out() { self.seconds_since_error.saturating_add(1) } else { 0 };
        if self.seconds_since_error == 3 {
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
