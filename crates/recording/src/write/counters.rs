//! A site's counters: the part of the file that every allocation updates.

use super::crowd::Company::{self, Alone, Crowd};
use super::{Writer, gauges, turn};
use crate::Amount;
use crate::hint::{rare_path, rarely};
use crate::layout::{CACHE_LINE_WORDS, RecordId, Words, account, kind, series, site};
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed},
};

/// A site is split into shares after this many collisions in a crowd.
const COLLISIONS_TO_SPLIT: u64 = 4;

/// Why a block went away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// The program freed it.
    Freed,
    /// Python's shutdown freed it. It stays in the live figures, which are those at the end of the program's work.
    AtShutdown,
    /// It was still live when its context was destroyed or reset.
    Teardown,
}

/// Where an allocation was counted, and the records that it set.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counted {
    /// The site, or a share of it. The block must be released there.
    pub counter: RecordId,
    /// The most blocks that the counter has held, if that is new. Else 0.
    pub site_blocks: u64,
    /// The most that was in use on its device, if that is new. Else 0.
    pub peak_bytes: u64,
}

/// A counter's words, which are this thread's until dropped. In a crowd that takes a lock, which lies among them so
/// that it costs no cache line of its own.
struct Locked<'a>(&'a [AtomicU64], Company);

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(site::CHECKSUM, site::checksum(|index| self.0.at(index)));
        if self.1 == Crowd {
            self.0.set(site::LOCK, self.0.at(site::LOCK) & !1);
        }
    }
}

#[inline]
pub(super) fn amount_at(words: &[AtomicU64], index: usize) -> Amount {
    Amount { bytes: words.at(index), blocks: words.at(index + 1) }
}

#[inline]
fn set_amount(words: &[AtomicU64], index: usize, amount: Amount) {
    words.set(index, amount.bytes);
    words.set(index + 1, amount.blocks);
}

#[inline]
fn add_block(words: &[AtomicU64], index: usize, bytes: u64) -> Amount {
    let sum = amount_at(words, index) + Amount { bytes, blocks: 1 };
    set_amount(words, index, sum);
    sum
}

impl Writer {
    #[inline(always)]
    fn locked(&self, company: Company, id: RecordId) -> Locked<'_> {
        let words = self.record(id, site::WORDS);
        // Loads miss the cache side by side; behind a branch or a locked instruction they would wait for it.
        (0..site::WORDS / CACHE_LINE_WORDS).for_each(|line| _ = words.at(line * CACHE_LINE_WORDS));
        if company == Crowd && words[site::LOCK].fetch_or(1, Acquire) & 1 != 0 {
            self.wait_for_lock(id, words);
        }
        Locked(words, company)
    }

    #[cold]
    fn wait_for_lock(&self, id: RecordId, words: &[AtomicU64]) {
        turn::retry(|| {
            (words.at(site::LOCK) & 1 == 0 && words[site::LOCK].fetch_or(1, Acquire) & 1 == 0).then_some(())
        });
        if words.at(0) as u32 == kind::SITE {
            words.set(site::LOCK, words.at(site::LOCK) + 2);
            if words.at(site::LOCK) / 2 == COLLISIONS_TO_SPLIT {
                self.split(id);
            }
        }
    }

    /// Saves the site's bytes at the peak before they change, and returns its account. This is what makes a new peak
    /// cost nothing for the sites that did not cause it.
    #[inline]
    fn before_change(&self, words: &[AtomicU64]) -> &[AtomicU64] {
        let account = self.record(RecordId(words.at(site::ACCOUNT) as u32), account::WORDS_WITH_SLACK);
        let peak = account.at(account::IN_USE + account::PEAK);
        if rarely(words.at(site::PEAK_SEEN) != peak) {
            words.set(site::BYTES_AT_PEAK, words.at(site::LIVE) - site::asleep_bytes(|index| words.at(index)));
            words.set(site::PEAK_SEEN, peak);
        }
        account
    }

    /// Counts a new block.
    #[inline(always)]
    pub fn allocated(&self, id: RecordId, bytes: u64) -> Counted {
        match self.turn() {
            Some(_turn) => self.count_allocation(Alone, id, bytes),
            None => {
                rare_path();
                self.allocated_in_crowd(id, bytes)
            }
        }
    }

    #[inline(never)]
    fn allocated_in_crowd(&self, id: RecordId, bytes: u64) -> Counted {
        self.count_allocation(Crowd, self.counter_of(id), bytes)
    }

    #[inline(always)]
    fn count_allocation(&self, company: Company, counter: RecordId, bytes: u64) -> Counted {
        let clock = self.advance_clock(company);
        let locked = self.locked(company, counter);
        let words = locked.0;
        let account = self.before_change(words);
        let live = add_block(words, site::LIVE, bytes);
        if rarely(add_block(words, site::ALLOCATED, bytes).blocks == 1) {
            words.set(site::FIRST_ALLOCATION_CLOCK, clock);
            words.set(site::FIRST_ALLOCATION_LAUNCHES, self.launches());
        }
        set_amount(words, site::AFTER_LAST_ALLOCATION, live);
        words.set(site::LAST_ALLOCATION_CLOCK, clock);
        words.set(site::LAST_ALLOCATION_LAUNCHES, self.launches());
        let mut counted = Counted { counter, ..Counted::default() };
        if rarely(live.blocks > words.at(site::MOST_BLOCKS)) {
            counted.site_blocks = live.blocks;
            words.set(site::MOST_BLOCKS, live.blocks);
            words.set(site::MOST_BLOCKS_CLOCK, clock);
        }
        counted.peak_bytes = self.raise_gauges(company, account, words, bytes).unwrap_or(0);
        self.update_series(&words[site::SERIES..][..series::WORDS], clock, live.bytes - bytes, live);
        counted
    }

    /// Counts a block that went away, on the counter that has it.
    #[inline(always)]
    pub fn released(&self, id: RecordId, bytes: u64, why: Release) {
        match self.turn() {
            Some(_turn) => self.count_release(Alone, id, bytes, 0, why),
            None => {
                rare_path();
                self.released_in_crowd(id, bytes, why)
            }
        }
    }

    #[inline(never)]
    fn released_in_crowd(&self, id: RecordId, bytes: u64, why: Release) {
        self.count_release(Crowd, id, bytes, 0, why);
    }

    #[inline(always)]
    fn count_release(&self, company: Company, id: RecordId, bytes: u64, asleep_bytes: u64, why: Release) {
        let clock = if why == Release::Teardown && company == Crowd { self.date_teardown() } else { self.clock() };
        let locked = self.locked(company, id);
        let words = locked.0;
        let account = self.before_change(words);
        gauges::lower(company, account, words, bytes - asleep_bytes);
        if rarely(why == Release::AtShutdown) {
            add_block(words, site::FREED_AT_SHUTDOWN, bytes);
            return;
        }
        if asleep_bytes > 0 {
            words.set(site::ASLEEP_BYTES, words.at(site::ASLEEP_BYTES) - asleep_bytes);
        }
        let before = amount_at(words, site::LIVE);
        let live = before.less(Amount { bytes, blocks: 1 });
        set_amount(words, site::LIVE, live);
        self.update_series(&words[site::SERIES..][..series::WORDS], clock, before.bytes, live);
        if rarely(why == Release::Teardown) {
            add_block(words, site::TORN_DOWN, bytes);
            if words.at(site::LAST_ALLOCATION_CLOCK) > words.at(site::LAST_TEARDOWN_CLOCK) {
                set_amount(words, site::LAST_TORN_DOWN, Amount::default());
            }
            words.set(site::LAST_TEARDOWN_CLOCK, clock);
            add_block(words, site::LAST_TORN_DOWN, bytes);
        }
    }

    fn in_turn(&self, count: impl FnOnce(Company)) {
        let turn = self.turn();
        count(if turn.is_some() { Alone } else { Crowd });
    }

    /// Takes bytes of an array off the card. The array stays live, so sleep does not show in its site's history.
    pub fn fell_asleep(&self, id: RecordId, bytes: u64) {
        self.in_turn(|company| {
            let locked = self.locked(company, id);
            let words = locked.0;
            gauges::lower(company, self.before_change(words), words, bytes);
            words.set(site::ASLEEP_BYTES, words.at(site::ASLEEP_BYTES) + bytes);
        });
    }

    /// Undoes [`Self::fell_asleep`].
    pub fn woke(&self, id: RecordId, bytes: u64) {
        self.in_turn(|company| {
            let locked = self.locked(company, id);
            let (words, account) = (locked.0, self.before_change(locked.0));
            words.set(site::ASLEEP_BYTES, words.at(site::ASLEEP_BYTES) - bytes);
            self.raise_gauges(company, account, words, bytes);
        });
    }

    /// As [`Self::released`], for an array of which `asleep_bytes` are off the card already.
    pub fn released_asleep(&self, id: RecordId, bytes: u64, asleep_bytes: u64, why: Release) {
        self.in_turn(|company| self.count_release(company, id, bytes, asleep_bytes, why));
    }

    /// Counts a failed call, and returns how many its site has had.
    pub fn failed(&self, id: RecordId) -> u64 {
        self.record(id, site::WORDS)[site::FAILURES].fetch_add(1, Relaxed) + 1
    }
}
