//! Keeping a value's history as it changes.

use super::{Need, Writer};
use crate::clock::tick_of;
use crate::history::{self, History, PackedRange};
use crate::layout::{RecordId, Words, header, kind, series};
use std::sync::atomic::{AtomicU64, Ordering};

impl Writer {
    /// Notes that a series went from `before` to `after` at `clock`. One thread at a time for each series.
    #[inline]
    pub(super) fn update_series(&self, words: &[AtomicU64], clock: u64, before: u64, after: u64) {
        let tick = tick_of(clock);
        let mut range = PackedRange(words.at(series::OPEN_RANGE));
        if tick > words.at(series::OPEN_TICK) {
            self.close_ticks(words, tick, before);
            range = PackedRange::flat(before);
            words.set(series::OPEN_TICK, tick);
        }
        words.set(series::OPEN_RANGE, range.merge(PackedRange::flat(after)).0);
    }

    /// Moves the open tick, and the idle ones since at `level`, into the history.
    #[cold]
    fn close_ticks(&self, words: &[AtomicU64], end_tick: u64, level: u64) {
        let open_tick = words.at(series::OPEN_TICK);
        // A series that changes within one tick only, as a model's weights do, never needs a history record.
        if open_tick == 0 {
            return;
        }
        let mut id = RecordId(words.at(series::HISTORY) as u32);
        if !id.is_some() {
            id = self.append(kind::HISTORY, history::WORDS, Need::Ordinary, |new| History(new).begin(open_tick));
            words.set(series::HISTORY, id.0.into());
        }
        if id.is_some() {
            let history = History(self.record(id, history::WORDS));
            history.extend(open_tick + 1, PackedRange(words.at(series::OPEN_RANGE)));
            history.extend(end_tick, PackedRange::flat(level));
        }
    }

    /// Counts one allocation, and returns the new time.
    #[inline]
    pub(super) fn advance_clock(&self) -> u64 {
        let clock = self.file.words()[header::CLOCK].fetch_add(1, Ordering::Relaxed) + 1;
        if tick_of(clock) != tick_of(clock - 1) {
            self.stamp_time(clock);
        }
        clock
    }

    #[cold]
    fn stamp_time(&self, clock: u64) {
        let _stamping = super::lock(&self.timeline);
        let now_ms = self.elapsed_ms();
        self.update_series(&self.file.words()[header::TIMELINE..][..series::WORDS], clock, now_ms, now_ms);
    }
}
