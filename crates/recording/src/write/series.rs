//! Keeping a value's history as it changes.

use super::{Need, Writer};
use crate::Amount;
use crate::clock::{tick_of, tick_start};
use crate::history::{self, History, PackedRange};
use crate::layout::{Gap, RecordId, Words, header, kind, series};
use gpuleak_linux::hint::rarely;
use std::sync::atomic::{AtomicU64, Ordering};

/// Histories are most of a large recording. Past this many, only a site with a pile of blocks gets one.
const FREELY_GIVEN_HISTORIES: usize = 20_000;
const PILE_BLOCKS: u64 = 16;

/// The tick that the clock is in, and the clock value that ends it. Changed under the lock.
#[derive(Default)]
pub(super) struct Tick {
    number: AtomicU64,
    end: AtomicU64,
}

impl Writer {
    /// Notes that a series has gone from `before` to `after`. The caller holds the lock.
    #[inline(always)]
    pub(super) fn update_series(&self, words: &[AtomicU64], before: u64, after: Amount) {
        let tick = self.tick.number.load(Ordering::Relaxed);
        if rarely(tick > words.at(series::OPEN_TICK)) {
            self.open_tick(words, tick, before, after.blocks);
        }
        words
            .set(series::OPEN_RANGE, PackedRange(words.at(series::OPEN_RANGE)).merge(PackedRange::flat(after.bytes)).0);
    }

    #[inline(never)]
    fn open_tick(&self, words: &[AtomicU64], tick: u64, level: u64, blocks: u64) {
        self.close_ticks(words, tick, level, blocks);
        words.set(series::OPEN_TICK, tick);
        words.set(series::OPEN_RANGE, PackedRange::flat(level).0);
    }

    /// Moves the open tick into the history, followed by the idle ticks since, at the value `level`.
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
            // The skipped past is unknown and must not look like growth, so fill it with the current level.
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
        if clock >= self.tick.end.load(Ordering::Relaxed) {
            self.begin_tick(tick_of(clock));
        }
        clock
    }

    #[cold]
    fn begin_tick(&self, tick: u64) {
        self.tick.number.store(tick, Ordering::Relaxed);
        self.tick.end.store(tick_start(tick + 1), Ordering::Relaxed);
        let now_ms = self.elapsed_ms();
        let now = Amount { bytes: now_ms, blocks: PILE_BLOCKS };
        self.update_series(&self.file.header()[header::TIMELINE..][..series::WORDS], now_ms, now);
    }
}
