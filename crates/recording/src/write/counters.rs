//! Sites and their counters: the part of the file that every allocation updates.

use super::{Need, Writer, lock};
use crate::layout::{RecordId, Words, account, kind, series, site};
use crate::{Amount, Layer, Memory, SiteKind, SiteOrigin};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LOCK_BITS: u32 = 8;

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

/// The records that an allocation set. Each is 0 if it set none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Records {
    /// The most blocks that its site has held.
    pub site_blocks: u64,
    /// The most that was in use on its device.
    pub peak_bytes: u64,
}

#[derive(Default)]
#[repr(align(64))]
struct SiteLock(Mutex<()>);

/// What the writer keeps about sites outside the file.
pub(super) struct Sites {
    locks: Box<[SiteLock; 1 << LOCK_BITS]>,
    all: Mutex<Vec<RecordId>>,
    accounts: Mutex<HashMap<SiteKind, RecordId>>,
}

impl Default for Sites {
    fn default() -> Self {
        let locks = Box::new(std::array::from_fn(|_| SiteLock::default()));
        Self { locks, all: Mutex::default(), accounts: Mutex::default() }
    }
}

impl Sites {
    #[inline]
    fn lock_of(&self, id: RecordId) -> &Mutex<()> {
        &self.locks[(id.0.wrapping_mul(0x9e37_79b9) >> (u32::BITS - LOCK_BITS)) as usize].0
    }
}

#[inline]
fn amount_at(words: &[AtomicU64], index: usize) -> Amount {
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

/// The gauges of its account that a site's blocks count in.
#[inline]
fn gauges(site_words: &[AtomicU64]) -> impl Iterator<Item = usize> {
    let counts = SiteKind::unpack(site_words.at(site::KIND))
        .map_or([false; 3], |kind| [kind.is_in_use(), kind.is_array(), kind.is_cuda_block()]);
    [account::IN_USE, account::POOL, account::CUDA]
        .into_iter()
        .zip(counts)
        .filter_map(|(gauge, on)| on.then_some(gauge))
}

impl Writer {
    /// Adds a site. One without any origin stands for all that found no room, and may use the reserve.
    pub fn add_site(&self, kind: SiteKind, origin: SiteOrigin) -> RecordId {
        let account = self.account_of(kind);
        if !account.is_some() {
            return RecordId::NONE;
        }
        let need = if origin == SiteOrigin::default() { Need::Essential } else { Need::Ordinary };
        let id = self.append(kind::SITE, site::WORDS, need, |words| {
            words.set(site::KIND, kind.pack());
            words.set(site::ACCOUNT, account.0.into());
            words.set(site::PYTHON_STACKS, RecordId::pack(origin.python, origin.carried));
            words.set(site::NATIVE_STACK_AND_CALL, RecordId::pack(origin.native, origin.call));
        });
        if id.is_some() {
            lock(&self.sites.all).push(id);
        }
        id
    }

    fn account_of(&self, kind: SiteKind) -> RecordId {
        let key = SiteKind::new(Layer::Cuda, kind.memory, kind.device);
        *lock(&self.sites.accounts).entry(key).or_insert_with(|| {
            self.append(kind::ACCOUNT, account::WORDS, Need::Essential, |words| words.set(account::KIND, key.pack()))
        })
    }

    /// What a site's blocks are.
    #[inline]
    pub fn site_kind(&self, id: RecordId) -> Option<SiteKind> {
        SiteKind::unpack(self.record(id, site::WORDS).at(site::KIND))
    }

    /// Whether a site has Python frames, its own or carried.
    pub fn is_python_site(&self, id: RecordId) -> bool {
        self.record(id, site::WORDS).at(site::PYTHON_STACKS) != 0
    }

    /// Saves the site's bytes at the peak before they change, and returns its account. This is what makes a new peak
    /// cost nothing for the sites that did not cause it.
    #[inline]
    fn before_change(&self, words: &[AtomicU64]) -> &[AtomicU64] {
        let account = self.record(RecordId(words.at(site::ACCOUNT) as u32), account::WORDS);
        let peak = account.at(account::IN_USE + account::PEAK);
        if words.at(site::PEAK_SEEN) != peak {
            words.set(site::BYTES_AT_PEAK, words.at(site::LIVE));
            words.set(site::PEAK_SEEN, peak);
        }
        account
    }

    /// Counts a new block.
    #[inline]
    pub fn allocated(&self, id: RecordId, bytes: u64) -> Records {
        let clock = self.advance_clock();
        let words = self.record(id, site::WORDS);
        let _updating = lock(self.sites.lock_of(id));
        let account = self.before_change(words);
        let live = add_block(words, site::LIVE, bytes);
        if add_block(words, site::ALLOCATED, bytes).blocks == 1 {
            words.set(site::FIRST_ALLOCATION_CLOCK, clock);
            words.set(site::FIRST_ALLOCATION_LAUNCHES, self.launches());
        }
        set_amount(words, site::AFTER_LAST_ALLOCATION, live);
        words.set(site::LAST_ALLOCATION_CLOCK, clock);
        words.set(site::LAST_ALLOCATION_LAUNCHES, self.launches());
        let mut records = Records::default();
        if live.blocks > words.at(site::MOST_BLOCKS) {
            records.site_blocks = live.blocks;
            words.set(site::MOST_BLOCKS, live.blocks);
            words.set(site::MOST_BLOCKS_CLOCK, clock);
        }
        for gauge in gauges(words) {
            let level = account[gauge].fetch_add(bytes, Relaxed).wrapping_add(bytes);
            if level > account.at(gauge + account::PEAK) {
                account[gauge + account::PEAK].fetch_max(level, Relaxed);
                if gauge == account::IN_USE {
                    records.peak_bytes = level;
                }
            }
        }
        self.update_series(&words[site::SERIES..][..series::WORDS], clock, live.bytes - bytes, live.bytes);
        records
    }

    /// Counts a block that went away.
    #[inline]
    pub fn released(&self, id: RecordId, bytes: u64, why: Release) {
        let clock = self.clock();
        let words = self.record(id, site::WORDS);
        let _updating = lock(self.sites.lock_of(id));
        let account = self.before_change(words);
        for gauge in gauges(words) {
            account[gauge].fetch_sub(bytes, Relaxed);
        }
        if why == Release::AtShutdown {
            add_block(words, site::FREED_AT_SHUTDOWN, bytes);
            return;
        }
        let before = amount_at(words, site::LIVE);
        let live = before.less(Amount { bytes, blocks: 1 });
        set_amount(words, site::LIVE, live);
        self.update_series(&words[site::SERIES..][..series::WORDS], clock, before.bytes, live.bytes);
        if why == Release::Teardown {
            add_block(words, site::TORN_DOWN, bytes);
            if words.at(site::LAST_ALLOCATION_CLOCK) > words.at(site::LAST_TEARDOWN_CLOCK) {
                set_amount(words, site::LAST_TORN_DOWN, Amount::default());
            }
            words.set(site::LAST_TEARDOWN_CLOCK, clock);
            add_block(words, site::LAST_TORN_DOWN, bytes);
        }
    }

    /// Counts a failed call, and returns how many its site has had.
    pub fn failed(&self, id: RecordId) -> u64 {
        self.record(id, site::WORDS)[site::FAILURES].fetch_add(1, Relaxed) + 1
    }

    /// The device memory that is live through CUDA calls on `device`.
    pub fn cuda_bytes(&self, device: u8) -> u64 {
        let account =
            lock(&self.sites.accounts).get(&SiteKind::new(Layer::Cuda, Memory::Device, Some(device))).copied();
        account.filter(|id| id.is_some()).map_or(0, |id| self.record(id, account::WORDS).at(account::CUDA))
    }

    /// Every site that holds memory now.
    pub fn holdings(&self) -> Vec<(RecordId, Amount)> {
        let all = lock(&self.sites.all);
        let amounts = all.iter().map(|&id| (id, amount_at(self.record(id, site::WORDS), site::LIVE)));
        amounts.filter(|(_, amount)| amount.blocks > 0).collect()
    }
}
