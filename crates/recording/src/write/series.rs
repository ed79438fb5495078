//! Keeping a value's history as it changes.

use super::crowd::{Company, LANE};
use super::{Need, Writer};
use crate::Amount;
use crate::clock::{Grid, tick_of};
use crate::history::{self, History, PackedRange};
use crate::layout::{Gap, RecordId, Words, header, kind, series};
use std::sync::atomic::{AtomicU64, Ordering};

/// Histories are most of a large recording. Past this many, only a site with a pile of blocks gets one.
const FREELY_GIVEN_HISTORIES: usize = 20_000;
const PILE_BLOCKS: u64 = 16;
const LARGEST_BATCH: u64 = 256;

impl Writer {
    /// Notes that a series went from `before` to `after` at `clock`. One thread at a time for each series.
    #[inline(always)]
    pub(super) fn update_series(&self, words: &[AtomicU64], clock: u64, before: u64, after: Amount) {
        let tick = tick_of(clock);
        let mut range = PackedRange(words.at(series::OPEN_RANGE));
        if tick > words.at(series::OPEN_TICK) {
            self.close_ticks(words, tick, before, after.blocks);
            range = PackedRange::flat(before);
            words.set(series::OPEN_TICK, tick);
        }
        words.set(series::OPEN_RANGE, range.merge(PackedRange::flat(after.bytes)).0);
    }

    /// Moves the open tick, and the idle ones since at `level`, into the history.
    #[cold]
    fn close_ticks(&self, words: &[AtomicU64], end_tick: u64, level: u64, blocks: u64) {
        let open_tick = words.at(series::OPEN_TICK);
        // A series that changes within one tick only, as a model's weights do, never needs a history record.
        if open_tick == 0 {
            return;
        }
        let mut id = RecordId(words.at(series::HISTORY) as u32);
        if !id.is_some() {
            id = self.add_history(words, level, blocks);
            words.set(series::HISTORY, if id.is_some() { id.0.into() } else { series::SKIPPED });
        }
        if id.is_some() {
            let history = History(self.record(id, history::WORDS));
            history.fetch_slots_of(open_tick);
            history.fetch_slots_of(end_tick - 1);
            history.extend(open_tick + 1, PackedRange(words.at(series::OPEN_RANGE)));
            history.extend(end_tick, PackedRange::flat(level));
        }
    }

    fn add_history(&self, words: &[AtomicU64], level: u64, blocks: u64) -> RecordId {
        if blocks < PILE_BLOCKS && self.histories.load(Ordering::Relaxed) >= FREELY_GIVEN_HISTORIES {
            self.set_gap(Gap::FewHistories);
            return RecordId::NONE;
        }
        self.histories.fetch_add(1, Ordering::Relaxed);
        let open_tick = words.at(series::OPEN_TICK);
        let start = |new: &[AtomicU64]| match words.at(series::HISTORY) {
            // What is not known must not look like growth.
            series::SKIPPED => History(new).extend(open_tick, PackedRange::flat(level)),
            _ => History(new).begin(open_tick),
        };
        let spare = super::lock(&self.spare_histories).pop();
        let spare = spare.inspect(|&id| start(self.record(id, history::WORDS)));
        spare.unwrap_or_else(|| self.append(kind::HISTORY, history::WORDS, Need::Ordinary, start))
    }

    /// Leaves a series' history record, emptied, to another series.
    pub(super) fn give_up_history(&self, words: &[AtomicU64]) {
        let id = RecordId(words.at(series::HISTORY) as u32);
        if id.is_some() {
            words.set(series::HISTORY, 0);
            (1..history::WORDS).for_each(|index| self.record(id, history::WORDS).set(index, 0));
            self.histories.fetch_sub(1, Ordering::Relaxed);
            super::lock(&self.spare_histories).push(id);
        }
    }

    /// Counts one allocation, and returns the new time.
    #[inline(always)]
    pub(super) fn advance_clock(&self, company: Company) -> u64 {
        if company == Company::Alone {
            return self.tell_clock(company, 1);
        }
        let seen = self.clock();
        let follows_teardown = seen == self.crowd.teardown_clock.load(Ordering::Relaxed);
        let untold = LANE.with(|lane| {
            let untold = lane.untold.get() + 1;
            let is_due = follows_teardown || untold >= Grid::tick_width_at(seen).min(LARGEST_BATCH);
            lane.untold.set(if is_due { 0 } else { untold });
            is_due.then_some(untold)
        });
        untold.map_or(seen + 1, |untold| self.tell_clock(company, untold))
    }

    /// The time of a teardown: not before any allocation so far, and before the next. In a crowd allocations may be a
    /// step ahead of the clock, so it takes that step, but only once: a step for each block would look like later work.
    #[cold]
    pub fn date_teardown(&self) -> u64 {
        let clock = self.clock();
        if !self.crowd.has_formed() || self.crowd.teardown_clock.load(Ordering::Relaxed) == clock {
            return clock;
        }
        self.crowd.teardown_clock.store(clock + 1, Ordering::Relaxed);
        self.tell_clock(Company::Crowd, 1)
    }

    #[inline(always)]
    fn tell_clock(&self, company: Company, allocations: u64) -> u64 {
        let words = self.file.header();
        let before = match company {
            Company::Alone => {
                let before = words.at(header::CLOCK);
                words.set(header::CLOCK, before + allocations);
                before
            }
            Company::Crowd => words[header::CLOCK].fetch_add(allocations, Ordering::Relaxed),
        };
        if tick_of(before + allocations) != tick_of(before) {
            self.stamp_time(before + allocations);
        }
        before + allocations
    }

    #[cold]
    fn stamp_time(&self, clock: u64) {
        let _stamping = super::lock(&self.timeline);
        let now_ms = self.elapsed_ms();
        let now = Amount { bytes: now_ms, blocks: PILE_BLOCKS };
        self.update_series(&self.file.header()[header::TIMELINE..][..series::WORDS], clock, now_ms, now);
    }
}
