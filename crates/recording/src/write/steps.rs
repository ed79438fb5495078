//! Counting the program's own steps: its backward passes, its outermost calls of a module and JAX's computations.
//!
//! No hook sees a module being called. A call begins where a tensor is made inside a module, and the one before it was
//! made outside, so an ordinary allocation pays for one test of a bit.

use super::Writer;
use crate::layout::{RecordId, Words, header, site};
use crate::notes::Steps;
use crate::site::{IN_MODULE_CALL, OUTSIDE_MODULE_CALLS};
use gpuleak_linux::hint::rarely;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The site-kind flag that would show that the program has just entered or left a module's call.
pub(super) struct OtherSide(AtomicU64);

impl Default for OtherSide {
    fn default() -> Self {
        Self(IN_MODULE_CALL.into())
    }
}

/// Notes that a site gained blocks in `step`, and adds `more` to the number of steps in which it has.
fn count_gain(words: &[AtomicU64], step: u16, more: u16) {
    let (steps, _) = site::gains(words.at(site::ACCOUNT));
    words.set(site::ACCOUNT, site::with_gains(words.at(site::ACCOUNT), steps.saturating_add(more), step));
}

impl Writer {
    /// Begins a step when allocations move into a module's call. Called for each allocation, under the lock.
    #[inline(always)]
    pub(super) fn follow_module_calls(&self, words: &[AtomicU64], clock: u64) {
        if rarely(words.at(site::KIND) & self.other_side.0.load(Relaxed) != 0) {
            self.change_sides(clock);
        }
    }

    #[cold]
    fn change_sides(&self, clock: u64) {
        let has_entered = self.other_side.0.load(Relaxed) == IN_MODULE_CALL;
        self.other_side.0.store(if has_entered { OUTSIDE_MODULE_CALLS } else { IN_MODULE_CALL }, Relaxed);
        if has_entered {
            self.begin_step(clock);
        }
    }

    fn begin_step(&self, clock: u64) {
        let header = self.file.header();
        header.set(header::STEPS, header.at(header::STEPS) + 1);
        header.set(header::STEP_BEGAN, clock);
    }

    /// Counts one run of a compiled computation, all of whose results are born in one step.
    pub fn count_computation(&self) {
        self.begin_step(self.clock() + 1);
    }

    /// Counts a backward pass. One that makes a graph of its own is a part of the step that it is in.
    pub fn count_backward_pass(&self) {
        let header = self.file.header();
        self.other_side.0.store(IN_MODULE_CALL, Relaxed);
        self.begin_step(self.clock() + 1);
        header.set(header::BACKWARD_PASSES, header.at(header::BACKWARD_PASSES) + 1);
        header.set(header::BACKWARD_BEGAN, self.clock() + 1);
    }

    /// Notes a site's new high-water mark of blocks, under the lock. Says whether it is the first in this step.
    #[cold]
    pub(super) fn note_gain(&self, words: &[AtomicU64]) -> bool {
        let ((steps, last), now) = (site::gains(words.at(site::ACCOUNT)), self.file.header().at(header::STEPS) as u16);
        let is_first = steps == 0 || last != now;
        count_gain(words, now, is_first.into());
        is_first
    }

    /// Counts a site's latest gain as one of a new step, for calls of a module that have no tensor between them.
    pub fn count_gain_of_new_call(&self, id: RecordId) {
        self.change_site(id, |words, _| count_gain(words, site::gains(words.at(site::ACCOUNT)).1, 1));
    }

    /// In how many steps a site has held more blocks than ever before.
    pub fn gaining_steps(&self, id: RecordId) -> u64 {
        site::gains(self.record(id, site::WORDS).at(site::ACCOUNT)).0.into()
    }

    /// How far the program has come.
    pub fn steps(&self) -> Steps {
        Steps::in_header(|index| self.file.header().at(index))
    }
}
