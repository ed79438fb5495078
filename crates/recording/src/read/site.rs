//! Sites and accounts, as read.

use crate::layout::{RecordId, account, series, site};
use crate::{Amount, Memory, SiteKind, SiteOrigin};

/// Above any real figure, and small enough that sums over a damaged file's counters cannot overflow.
const MAX_FIGURE: u64 = 1 << 62;

/// One site's counters.
#[derive(Clone, Debug)]
pub struct Site {
    /// Its record, by which notes refer to it.
    pub id: RecordId,
    /// What its blocks are.
    pub kind: SiteKind,
    /// Where they come from.
    pub origin: SiteOrigin,
    /// Held at the end of the program's work, including what only the last teardown of a context took away.
    pub live: Amount,
    /// The part of `live` whose pool has unmapped its memory.
    pub asleep_bytes: u64,
    /// What was never freed, not even by Python's shutdown, and what no teardown took away.
    pub never_freed: Amount,
    /// What was still live when its context was destroyed or reset, over the whole run.
    pub torn_down: Amount,
    /// Everything it ever allocated.
    pub allocated: Amount,
    /// Held just after its last allocation, and so before any final release.
    pub after_last_allocation: Amount,
    /// Held when its device and kind of memory peaked.
    pub bytes_at_peak: u64,
    /// When it first allocated.
    pub first_allocation_clock: u64,
    /// How many kernels had been launched by then.
    pub first_allocation_launches: u64,
    /// When it last allocated.
    pub last_allocation_clock: u64,
    /// How many kernels had been launched by then.
    pub last_allocation_launches: u64,
    /// When it last held more blocks than ever before.
    pub most_blocks_clock: u64,
    /// In how many of the program's steps it reached a new high-water mark of blocks. 0 if steps were not counted.
    pub gaining_steps: u64,
    /// The lower bits of the number of the last such step.
    pub last_gaining_step: u16,
    /// How many of the blocks freed since its last allocation had been read since that allocation.
    pub freed_read_blocks: u64,
    /// Whether its recently freed blocks had been read by an operation other than the one that replaced them.
    pub feeds_work: bool,
    /// How many of its calls failed.
    pub failures: u64,
    pub(super) series: Series,
    /// Empty unless shares were added to the site. Then the site's own counters come first.
    pub(super) shares: Vec<Share>,
    /// The last teardown of each share that had one: its clock, and what it took.
    pub(super) teardowns: Vec<(u64, Amount)>,
}

/// What cannot be added up over the counters of a site that has several.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub series: Series,
    pub after_last_allocation: Amount,
    pub last_allocation_clock: u64,
    pub had_freed: bool,
}

/// A value over time, as stored.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Series {
    pub words: [u64; series::WORDS],
    pub last_value: u64,
}

/// The peaks of one kind of memory on one device.
#[derive(Clone, Debug)]
pub struct Account {
    /// The device's ordinal.
    pub device: Option<u8>,
    /// The kind of memory.
    pub memory: Memory,
    /// The most in use at once: arrays, and CUDA blocks that are not segments.
    pub peak_bytes: u64,
    /// The most in frameworks' arrays at once.
    pub pool_peak_bytes: u64,
    /// The most requested through CUDA calls at once.
    pub cuda_peak_bytes: u64,
}

impl Account {
    pub(super) fn parse(words: &[u64]) -> Option<Self> {
        let words = words.get(..account::WORDS)?;
        let kind = SiteKind::unpack(words[account::KIND])?;
        Some(Self {
            device: kind.device,
            memory: kind.memory,
            peak_bytes: words[account::IN_USE + account::PEAK],
            pool_peak_bytes: words[account::POOL + account::PEAK],
            cuda_peak_bytes: words[account::CUDA + account::PEAK],
        })
    }
}

impl Site {
    /// What is live and has memory beneath it. A sleeping array still counts as a block.
    pub fn awake(&self) -> Amount {
        self.live.less(Amount { bytes: self.asleep_bytes, blocks: 0 })
    }

    pub(super) fn parse(id: RecordId, words: &[u64], peak_of: impl Fn(RecordId) -> Option<u64>) -> Option<Self> {
        let words = words.get(..site::WORDS)?;
        let amount = |index: usize| Amount { bytes: words[index], blocks: words[index + 1] };
        let (live, allocated) = (amount(site::LIVE), amount(site::ALLOCATED));
        if live.bytes.max(live.blocks).max(allocated.blocks) > MAX_FIGURE {
            return None;
        }
        let (python, carried) = RecordId::unpack(words[site::PYTHON_STACKS]);
        let (native, call) = RecordId::unpack(words[site::NATIVE_STACK_AND_CALL]);
        let changed_since_peak = words[site::PEAK_SEEN] == peak_of(RecordId(words[site::ACCOUNT] as u32))?;
        let last_teardown =
            Some((words[site::LAST_TEARDOWN_CLOCK], amount(site::LAST_TORN_DOWN))).filter(|it| it.1.blocks > 0);
        let asleep_bytes = site::asleep_bytes(|index| words[index]);
        let (gaining_steps, last_gaining_step) = site::gains(words[site::ACCOUNT]);
        Some(Self {
            id,
            kind: SiteKind::unpack(words[site::KIND])?,
            origin: SiteOrigin { python, carried, native, call },
            live,
            asleep_bytes,
            never_freed: live.less(amount(site::FREED_AT_SHUTDOWN)),
            torn_down: amount(site::TORN_DOWN),
            allocated,
            after_last_allocation: amount(site::AFTER_LAST_ALLOCATION),
            bytes_at_peak: if changed_since_peak { words[site::BYTES_AT_PEAK] } else { live.bytes - asleep_bytes },
            first_allocation_clock: words[site::FIRST_ALLOCATION_CLOCK],
            first_allocation_launches: words[site::FIRST_ALLOCATION_LAUNCHES],
            last_allocation_clock: words[site::LAST_ALLOCATION_CLOCK],
            last_allocation_launches: words[site::LAST_ALLOCATION_LAUNCHES],
            most_blocks_clock: words[site::MOST_BLOCKS_CLOCK],
            gaining_steps: gaining_steps.into(),
            last_gaining_step,
            freed_read_blocks: words[site::FREED_READ] & ((1 << site::FED_SHIFT) - 1),
            feeds_work: words[site::FREED_READ] >> site::FED_SHIFT >= 2,
            failures: words[site::FAILURES],
            series: Series { words: words[site::SERIES..][..series::WORDS].try_into().ok()?, last_value: live.bytes },
            shares: Vec::new(),
            teardowns: last_teardown.into_iter().collect(),
        })
    }
}

/// Adds back what a teardown took, unless the program went on to allocate on that device.
pub(super) fn count_final_teardowns(sites: &mut [Site]) {
    let mut last_allocation_clocks = [0; 256];
    let slot = |site: &Site| usize::from(site.kind.device.unwrap_or(u8::MAX));
    for site in sites.iter() {
        let latest = &mut last_allocation_clocks[slot(site)];
        *latest = site.last_allocation_clock.max(*latest);
    }
    for site in sites {
        let last_allocation_clock = last_allocation_clocks[slot(site)];
        let finals = site.teardowns.iter().filter(|&&(clock, _)| clock >= last_allocation_clock);
        site.live = site.live + finals.map(|&(_, amount)| amount).sum();
    }
}
