//! The least and greatest value of a series in each bucket, in a fixed number of words.
//!
//! When the coarse buckets run out, each pair is merged into the slot of its first half, and the slots are then
//! addressed with their index rotated by one more bit. Nothing moves and merging twice changes nothing, so a process
//! killed half-way leaves a history that is still right.

use crate::clock::{COARSE_BITS, COARSE_BUCKETS, Grid, MAX_CLOCK, RECENT_TICKS, coarse_level, tick_of, tick_start};
use crate::layout::Words;
use gpuleak_linux::hint::{prefetch, rarely};
use std::sync::atomic::AtomicU64;

const CURSOR: usize = 1;
const COARSE: usize = 2;
const RECENT: usize = COARSE + COARSE_BUCKETS;
pub(crate) const WORDS: usize = RECENT + RECENT_TICKS as usize;
const MANTISSA_BITS: u32 = 27;

/// The least and greatest value in a bucket. Values above 128 MiB are rounded down to 27 significant bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range {
    /// The floor.
    pub least: u64,
    /// The ceiling.
    pub greatest: u64,
}

impl Range {
    /// Adds one history to another, bucket by bucket.
    pub fn add_all(sums: &mut [Self], others: &[Self]) {
        for (sum, other) in sums.iter_mut().zip(others) {
            *sum = Self {
                least: sum.least.saturating_add(other.least),
                greatest: sum.greatest.saturating_add(other.greatest),
            };
        }
    }
}

/// A [`Range`] as two small floating-point numbers in one word, which is written in one piece.
#[derive(Clone, Copy)]
pub(crate) struct PackedRange(pub u64);

impl PackedRange {
    #[inline]
    pub fn flat(value: u64) -> Self {
        let value = value.min(MAX_CLOCK);
        let exponent = (u64::BITS - value.leading_zeros()).saturating_sub(MANTISSA_BITS);
        let packed = u64::from(exponent) << MANTISSA_BITS | value >> exponent;
        Self(packed << 32 | packed)
    }

    #[inline]
    pub fn merge(self, other: Self) -> Self {
        Self((self.0 >> 32).max(other.0 >> 32) << 32 | u64::from((self.0 as u32).min(other.0 as u32)))
    }

    pub fn unpack(self) -> Range {
        let expand = |packed: u32| u64::from(packed & ((1 << MANTISSA_BITS) - 1)) << (packed >> MANTISSA_BITS);
        Range { least: expand(self.0 as u32), greatest: expand((self.0 >> 32) as u32) }
    }
}

/// A history record. All-zero words are a history that has not begun.
pub(crate) struct History<'a>(pub &'a [AtomicU64]);

#[inline]
fn coarse_slot(bucket: u64, level: u32) -> usize {
    let rotated = bucket << (level % COARSE_BITS);
    COARSE + (rotated | rotated >> COARSE_BITS) as usize % COARSE_BUCKETS
}

#[inline]
fn recent_slot(tick: u64) -> usize {
    RECENT + (tick % RECENT_TICKS) as usize
}

impl History<'_> {
    /// The first tick not yet stored, and the level of the coarse buckets.
    #[inline]
    fn cursor(&self) -> (u64, u32) {
        let word = self.0.at(CURSOR);
        ((word >> 8).min(tick_of(MAX_CLOCK)), (word as u8).min(56).into())
    }

    #[inline]
    fn set_cursor(&self, tick: u64, level: u32) {
        self.0.set(CURSOR, tick << 8 | u64::from(level));
    }

    #[inline]
    fn merge_into(&self, slot: usize, range: PackedRange) {
        self.0.set(slot, range.merge(PackedRange(self.0.at(slot))).0);
    }

    /// Starts a history whose value was zero before `tick`.
    pub fn begin(&self, tick: u64) {
        self.set_cursor(tick, coarse_level(tick_start(tick).saturating_sub(1)));
    }

    #[cold]
    fn widen_buckets_to(&self, wanted_level: u32) -> u32 {
        let (tick, level) = self.cursor();
        for level in level..wanted_level {
            let filled = tick_start(tick).div_ceil(1 << level).min(COARSE_BUCKETS as u64);
            for pair in 0..filled / 2 {
                let second = PackedRange(self.0.at(coarse_slot(2 * pair + 1, level)));
                self.merge_into(coarse_slot(2 * pair, level), second);
            }
            self.set_cursor(tick, level + 1);
        }
        wanted_level
    }

    /// Prefetches in parallel the words that storing `tick` will touch, so the slots do not wait for the cursor's load.
    #[inline(always)]
    pub fn prefetch(&self, tick: u64) {
        let level = coarse_level(tick_start(tick));
        for slot in [CURSOR, coarse_slot(tick_start(tick) >> level, level), recent_slot(tick)] {
            prefetch(self.0.as_ptr().wrapping_add(slot) as usize);
        }
    }

    /// Stores `range` for every tick from the cursor up to, but not including, `end_tick`.
    pub fn extend(&self, end_tick: u64, range: PackedRange) {
        self.extend_by([(end_tick, range)]);
    }

    /// Like [`Self::extend`], for several stretches in a row.
    #[inline(always)]
    pub fn extend_by<const N: usize>(&self, stretches: [(u64, PackedRange); N]) {
        let (mut tick, mut level) = self.cursor();
        let mut clock = tick_start(tick);
        for (end_tick, range) in stretches {
            if end_tick <= tick {
                continue;
            }
            let end_clock = tick_start(end_tick);
            if rarely((end_clock - 1) >> level >= COARSE_BUCKETS as u64) {
                level = self.widen_buckets_to(coarse_level(end_clock - 1));
            }
            for bucket in clock >> level..((end_clock - 1) >> level) + 1 {
                let slot = coarse_slot(bucket, level);
                if bucket << level < clock { self.merge_into(slot, range) } else { self.0.set(slot, range.0) }
            }
            for tick in tick.max(end_tick.saturating_sub(RECENT_TICKS))..end_tick {
                self.0.set(recent_slot(tick), range.0);
            }
            self.set_cursor(end_tick, level);
            (tick, clock) = (end_tick, end_clock);
        }
    }

    /// The range in each bucket of `grid`. The history must have been extended to the grid's end.
    pub fn read(&self, grid: &Grid) -> Vec<Range> {
        let (end_tick, level) = self.cursor();
        // A running process may have widened this history after the reader took the clock.
        let widened_by = level.saturating_sub(coarse_level(grid.clock));
        let range_in = |slot| PackedRange(self.0.at(slot)).unpack();
        let mut ranges = Vec::with_capacity(WORDS);
        ranges.extend((0..grid.coarse_buckets).map(|bucket| range_in(coarse_slot(bucket >> widened_by, level))));
        // The process may also have run so far that later ticks have overwritten the slots of the grid's ticks.
        let slot_of = |tick| match tick + RECENT_TICKS < end_tick {
            true => coarse_slot(tick_start(tick) >> level, level),
            false => recent_slot(tick),
        };
        ranges.extend(grid.ticks.clone().map(|tick| range_in(slot_of(tick))));
        ranges
    }
}
