//! Keeping a value's history as it changes.

use super::{Need, Writer};
use crate::Amount;
use crate::clock::tick_of;
use crate::history::{self, History, PackedRange};
use crate::layout::{Gap, RecordId, Words, header, kind, series};
use std::sync::atomic::{AtomicU64, Ordering};

/// Histories are most of a large recording. Past this many, only a site with a pile of blocks gets one.
const FREELY_GIVEN_HISTORIES: usize = 20_000;
const PILE_BLOCKS: u64 = 16;

impl Writer {
    /// Notes that a series went from `before` to `after` at `clock`. The caller holds the lock.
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
    #[inline(never)]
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
            let stretches =
                [(open_tick + 1, PackedRange(words.at(series::OPEN_RANGE))), (end_tick, PackedRange::flat(level))];
            let history = History(self.record(id, history::WORDS));
            history.prefetch(open_tick);
            history.extend_by(stretches);
        }
    }

    #[cold]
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

    /// Counts one allocation, and returns the new time. The caller holds the lock.
    #[inline(always)]
    pub(super) fn advance_clock(&self) -> u64 {
        let clock = self.clock() + 1;
        self.file.header().set(header::CLOCK, clock);
        if tick_of(clock) != tick_of(clock - 1) {
            self.stamp_time(clock);
        }
        clock
    }

    #[cold]
    fn stamp_time(&self, clock: u64) {
        let now_ms = self.elapsed_ms();
        let now = Amount { bytes: now_ms, blocks: PILE_BLOCKS };
        self.update_series(&self.file.header()[header::TIMELINE..][..series::WORDS], clock, now_ms, now);
    }
}
