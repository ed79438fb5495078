//! A site's counters: the part of the file that every allocation updates.

use super::{Writer, gauges};
use crate::Amount;
use crate::events::{Action, Event};
use crate::layout::{Gap, RecordId, Words, account, series, site};
use gpuleak_linux::hint::rarely;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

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

/// The new high-water marks that an allocation set.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counted {
    /// The clock, which the allocation advanced.
    pub clock: u64,
    /// The site's live blocks, if that count is a new high-water mark. Else 0.
    pub site_blocks: u64,
    /// Whether this is the site's first new high-water mark of blocks in this step.
    pub is_new_step: bool,
    /// Whether its site holds more blocks or bytes than ever.
    pub is_high_water_mark: bool,
    /// The bytes in use on the device, if that is a new peak. Else 0.
    pub peak_bytes: u64,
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
    let sum = Amount { bytes: words.at(index).wrapping_add(bytes), blocks: words.at(index + 1).wrapping_add(1) };
    set_amount(words, index, sum);
    sum
}

/// Tells a reader that a site's change is complete.
#[inline(always)]
pub(super) fn seal(words: &[AtomicU64]) {
    words.set(site::CHECKSUM, site::checksum(|index| words.at(index)));
}

impl Writer {
    /// Has `change` work on a site's words and on its account's, under the lock.
    #[inline(always)]
    pub(super) fn change_site<R>(
        &self,
        id: RecordId,
        change: impl FnOnce(&[AtomicU64], &[AtomicU64]) -> R,
    ) -> Option<R> {
        let Some(_guard) = self.counting.take() else {
            self.set_gap(Gap::StoppedEarly);
            return None;
        };
        let words = self.record(id, site::WORDS);
        let account = self.record(RecordId(words.at(site::ACCOUNT) as u32), account::WORDS);
        // Saving the site's bytes at the peak only now makes a new peak cost nothing for the sites that did not cause it.
        let peak = account.at(account::IN_USE + account::PEAK);
        if rarely(words.at(site::PEAK_SEEN) != peak) {
            words.set(site::BYTES_AT_PEAK, words.at(site::LIVE) - site::asleep_bytes(|index| words.at(index)));
            words.set(site::PEAK_SEEN, peak);
        }
        let result = change(words, account);
        seal(words);
        Some(result)
    }

    /// Counts a new block that has no address yet.
    #[inline(always)]
    pub fn allocated(&self, id: RecordId, bytes: u64) -> Counted {
        self.allocated_at(0, id, bytes)
    }

    /// Counts a new block.
    #[inline(always)]
    pub fn allocated_at(&self, address: u64, id: RecordId, bytes: u64) -> Counted {
        let counted = self.change_site(
            id,
            #[inline(always)]
            |words, account| {
                let clock = self.advance_clock();
                self.log(Event { action: Action::Allocated, site: id, address, bytes });
                self.follow_module_calls(words, clock);
                let live = add_block(words, site::LIVE, bytes);
                if rarely(add_block(words, site::ALLOCATED, bytes).blocks == 1) {
                    words.set(site::FIRST_ALLOCATION_CLOCK, clock);
                    words.set(site::FIRST_ALLOCATION_LAUNCHES, self.launches());
                }
                set_amount(words, site::AFTER_LAST_ALLOCATION, live);
                words.set(site::LAST_ALLOCATION_CLOCK, clock);
                words.set(site::LAST_ALLOCATION_LAUNCHES, self.launches());
                words.set(site::FREED_READ, words.at(site::FREED_READ) >> site::FED_SHIFT << site::FED_SHIFT);
                let mut counted =
                    Counted { clock, peak_bytes: gauges::raise(account, words, bytes), ..Counted::default() };
                let (most, units) = (words.at(site::MOST), live.bytes / site::MOST_UNIT_BYTES);
                let (most_blocks, most_units) = (u64::from(most as u32), most >> 32);
                if rarely((live.blocks > most_blocks) | (units > most_units)) {
                    counted.is_high_water_mark = true;
                    words.set(
                        site::MOST,
                        units.max(most_units).min(u32::MAX.into()) << 32 | live.blocks.max(most_blocks),
                    );
                    if live.blocks > most_blocks {
                        (counted.site_blocks, counted.is_new_step) = (live.blocks, self.note_gain(words));
                        words.set(site::MOST_BLOCKS_CLOCK, clock);
                    }
                }
                self.update_series(&words[site::SERIES..][..series::WORDS], live.bytes - bytes, live);
                counted
            },
        );
        counted.unwrap_or_default()
    }

    /// Counts a block that went away, whose address does not matter.
    #[inline(always)]
    pub fn released(&self, id: RecordId, bytes: u64, why: Release) -> u64 {
        self.released_at(0, id, bytes, 0, why)
    }

    /// Counts a block that went away, of which `asleep_bytes` were off the card already. If it is the first to go since
    /// its site set a high-water mark of blocks, returns that mark. Else 0.
    #[inline(always)]
    pub fn released_at(&self, address: u64, id: RecordId, bytes: u64, asleep_bytes: u64, why: Release) -> u64 {
        let most_blocks = self.change_site(
            id,
            #[inline(always)]
            |words, account| {
                gauges::lower(account, words, bytes - asleep_bytes);
                if rarely(why == Release::AtShutdown) {
                    add_block(words, site::FREED_AT_SHUTDOWN, bytes);
                    return 0;
                }
                // Only real frees are logged: what the last teardown took stays in the live figures too.
                if why == Release::Freed {
                    self.log(Event { action: Action::Freed, site: id, address, bytes });
                }
                if asleep_bytes > 0 {
                    words.set(site::ASLEEP_BYTES, words.at(site::ASLEEP_BYTES) - asleep_bytes);
                }
                let before = amount_at(words, site::LIVE);
                let live = before.less(Amount { bytes, blocks: 1 });
                set_amount(words, site::LIVE, live);
                self.update_series(&words[site::SERIES..][..series::WORDS], before.bytes, live);
                if rarely(why == Release::Teardown) {
                    add_block(words, site::TORN_DOWN, bytes);
                    if words.at(site::LAST_ALLOCATION_CLOCK) > words.at(site::LAST_TEARDOWN_CLOCK) {
                        set_amount(words, site::LAST_TORN_DOWN, Amount::default());
                    }
                    words.set(site::LAST_TEARDOWN_CLOCK, self.clock());
                    add_block(words, site::LAST_TORN_DOWN, bytes);
                }
                let was_at_high_water_mark = (words.at(site::MOST_BLOCKS_CLOCK)
                    == words.at(site::LAST_ALLOCATION_CLOCK))
                    & (before.blocks == amount_at(words, site::AFTER_LAST_ALLOCATION).blocks);
                if was_at_high_water_mark { before.blocks } else { 0 }
            },
        );
        most_blocks.unwrap_or(0)
    }

    /// Undoes [`Self::released`], for a free that failed.
    pub fn reinstate(&self, id: RecordId, bytes: u64, why: Release) {
        self.change_site(id, |words, account| {
            gauges::raise(account, words, bytes);
            if why == Release::AtShutdown {
                let freed = amount_at(words, site::FREED_AT_SHUTDOWN);
                return set_amount(words, site::FREED_AT_SHUTDOWN, freed.less(Amount { bytes, blocks: 1 }));
            }
            self.log(Event { action: Action::Allocated, site: id, address: 0, bytes });
            let live = add_block(words, site::LIVE, bytes);
            self.update_series(&words[site::SERIES..][..series::WORDS], live.bytes - bytes, live);
        });
    }

    /// Takes bytes of an array off the card. The array stays live, so sleep does not show in its site's history.
    pub fn fell_asleep(&self, id: RecordId, bytes: u64) {
        self.change_site(id, |words, account| {
            gauges::lower(account, words, bytes);
            words.set(site::ASLEEP_BYTES, words.at(site::ASLEEP_BYTES) + bytes);
        });
    }

    /// Undoes [`Self::fell_asleep`].
    pub fn woke(&self, id: RecordId, bytes: u64) {
        self.change_site(id, |words, account| {
            words.set(site::ASLEEP_BYTES, words.at(site::ASLEEP_BYTES) - bytes);
            gauges::raise(account, words, bytes)
        });
    }

    /// Counts a failed call, and returns how many its site has had.
    pub fn failed(&self, id: RecordId) -> u64 {
        self.record(id, site::WORDS)[site::FAILURES].fetch_add(1, Relaxed) + 1
    }
}
