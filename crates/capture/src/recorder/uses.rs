//! When each block was last used. The launch and copy hooks report addresses, and now and then those are matched to blocks.

use super::live_arrays::Log;
use super::uploads::Uploads;
use super::windows::Windows;
use super::{Budget, Recorder, access};
use crate::sys::stacks::wiping_after;
use crate::sys::thread;
use crate::sys::thread::Thread;
use foldhash::{HashMap, HashSet};
use gpuleak_ledger::{Charge, Touch, Use, lock};
use gpuleak_linux::Uncancellable;
use gpuleak_linux::hint::rarely;
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{BlockUse, Note, SiteUse, Uses};
use gpuleak_recording::write::NoteRing;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Addresses have 48 bits, and a region is 4 GiB.
const REGIONS: usize = 1 << 16;
/// So many blocks of one site are a pile.
pub(super) const PILE_BLOCKS: usize = 5;
const NOTED_SITES: usize = 1000;
/// About the most blocks that a note describes one by one.
const SAMPLED_BLOCKS: usize = 4096;
const SAMPLED_OF_GAINING: usize = 32;
const SHARED_BLOCKS: usize = 1 << 16;
const NOTED_STREAMS: usize = 64;
/// The table is cut down to one address for each block when it has this many more than the blocks need.
const SPARE_ADDRESSES: usize = 1 << 14;

/// A bit for each region that has had CUDA memory, except the first and last. It tells addresses from other arguments.
type Regions = [AtomicU64; REGIONS / 64];

pub struct UseTracker {
    regions: Box<Regions>,
    /// Whether anything has been launched or copied.
    has_any: AtomicBool,
    windows: Windows,
    pub(super) uploads: Uploads,
    /// The CUDA blocks that were shared, by start address: each one's end, and the clock when it was shared.
    shared: Mutex<BTreeMap<u64, (u64, u64)>>,
    pub(super) budget: Budget<100, 2>,
    at_release: Budget<100, 1>,
    noted: Mutex<Noted>,
}

#[derive(Default)]
struct Noted {
    /// Each site's pile when it was last seen whole, since it may be released before the next snapshot.
    piles: HashMap<RecordId, SiteUse>,
    streams: HashMap<RecordId, HashSet<usize>>,
    ring: NoteRing,
}

impl Default for UseTracker {
    fn default() -> Self {
        let regions = Box::new([const { AtomicU64::new(0) }; _]);
        Self {
            regions,
            has_any: false.into(),
            windows: Windows::default(),
            uploads: Uploads::default(),
            shared: Mutex::default(),
            budget: Budget::default(),
            at_release: Budget::default(),
            noted: Mutex::default(),
        }
    }
}

impl UseTracker {
    pub(super) fn note_memory(&self, address: u64, bytes: u64) {
        for region in (address >> 32).max(1)..=(address.saturating_add(bytes) >> 32).min(REGIONS as u64 - 2) {
            let (word, bit) = (&self.regions[region as usize / 64], 1 << (region % 64));
            // Setting the bit only once keeps the word in every thread's cache.
            if word.load(Relaxed) & bit == 0 {
                word.fetch_or(bit, Relaxed);
            }
        }
    }
}

#[inline(always)]
fn is_address(regions: &Regions, word: u64) -> bool {
    let region = ((word >> 32) as usize).min(REGIONS - 1);
    regions[region / 64].load(Relaxed) >> (region % 64) & 1 != 0
}

/// Takes the words of one launch or copy.
pub struct Toucher<'a> {
    regions: &'a Regions,
    log: &'a mut Log,
    by: Use,
}

impl Toucher<'_> {
    /// Takes any argument words. Only those that look like addresses count as uses.
    #[inline(always)]
    pub fn words(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        self.log.offer(words, |word| is_address(self.regions, word));
    }

    /// The handle of an array that has no address.
    pub fn handle(&mut self, handle: u64) {
        self.log.offer([handle].into_iter(), |_| true);
    }

    /// Says that all that was given so far is the source of a copy.
    pub fn copied(&mut self) {
        self.log.used(Use { is_copied: true, ..self.by });
    }
}

/// Notes the addresses that one launch or copy on `stream` uses. `find` runs under a lock.
#[inline(always)]
pub fn used(stream: usize, find: impl FnOnce(&mut Toucher)) {
    if let Some(recorder) = access::recording() {
        access::guarded_lightly(|| {
            recorder.used(find);
            if rarely(thread::current().new_segment.get().is_some()) {
                recorder.note_stream(thread::current().new_segment.take(), stream);
            }
        });
    }
}

/// A live block, with what is known of its use.
#[derive(Clone, Copy)]
pub struct UsedBlock {
    pub address: u64,
    pub charge: Charge,
    pub birth: u64,
    /// None if it was never seen in use.
    pub touch: Option<Touch>,
    /// Its address was copied to the card or shared, so its uses are hidden.
    pub has_escaped: bool,
}

/// At most `most` of `blocks`, which are sorted by birth, evenly spread from the first to the last.
pub fn sample_of(blocks: &[UsedBlock], most: usize) -> Vec<BlockUse> {
    let count = blocks.len().min(most);
    let describe = |index: usize| {
        let UsedBlock { birth, touch, .. } = blocks[index * (blocks.len() - 1) / (count - 1).max(1)];
        let [last_read, earlier_read] = touch.map_or([0; 2], |touch| touch.reads(birth));
        BlockUse { birth, last_read, earlier_read }
    };
    (0..count).map(describe).collect()
}

/// Sums up one site's blocks, which are sorted by birth.
fn summary(blocks: &[UsedBlock], sampled: usize, clock: u64, launches: u64) -> SiteUse {
    let touches = || blocks.iter().filter_map(|block| block.touch);
    let seen = blocks.iter().filter(|block| block.touch.is_some());
    let is_hidden = blocks.iter().any(|block| block.has_escaped);
    SiteUse {
        site: RecordId(blocks[0].charge.site),
        clock,
        bytes: blocks.iter().map(|block| block.charge.bytes).sum(),
        seen_bytes: if is_hidden { 0 } else { seen.map(|block| block.charge.bytes).sum() },
        blocks: sample_of(blocks, sampled),
        last_clock: touches().map(Touch::clock).max().unwrap_or(0),
        last_launches: touches().map(|touch| touch.launches(launches)).max().unwrap_or(0),
        ..SiteUse::default()
    }
}

impl Recorder {
    /// Logs the addresses of one launch or copy. `find` runs under a lock.
    #[inline(always)]
    pub fn used(&self, find: impl FnOnce(&mut Toucher)) {
        let by = Use { clock: self.writer.clock(), launches: self.watched_launches(), is_copied: false };
        if rarely(!self.uses.has_any.load(Relaxed)) {
            self.uses.has_any.store(true, Relaxed);
        }
        self.arrays.with_log(|log| {
            find(&mut Toucher { regions: &self.uses.regions, log, by });
            log.used(by);
            if rarely(log.is_full()) {
                self.settle(log);
            }
        });
    }

    /// Notes the addresses among words that are copied to the card, and says whether there were any.
    pub(super) fn note_data(&self, words: &[u64]) -> bool {
        let mut addresses = words.iter().copied().filter(|&word| is_address(&self.uses.regions, word)).peekable();
        let (has_any, clock) = (addresses.peek().is_some(), self.writer.clock());
        if has_any {
            self.arrays
                .with_log(|log| log.with_touches(|touches| addresses.for_each(|it| touches.note_escape(it, clock))));
        }
        has_any
    }

    /// Notes that what lies in a CUDA block now can be used without any call of this process.
    pub fn note_shared(&self, block: Range<u64>) {
        let mut shared = lock(&self.uses.shared);
        shared.insert(block.start, (block.end, self.writer.clock()));
        if shared.len() > SHARED_BLOCKS {
            shared.clear();
            self.hide_uses();
        }
    }

    /// Whether launches' arguments are wanted just now. Copies always are.
    #[inline(always)]
    pub fn is_watching_launches(&self) -> bool {
        self.uses.windows.is_watching()
    }

    /// Counts launches.
    pub fn launched(&self, thread: &Thread, count: u64) {
        if !thread.runs_backward_passes.get() {
            self.turns.take(std::ptr::from_ref(thread).addr());
        }
        self.writer.add_launches(count);
        self.uses.windows.launched(count, self.writer.launches(), self.writer.clock());
    }

    #[inline]
    fn watched_launches(&self) -> u64 {
        self.uses.windows.watched_of(self.writer.launches())
    }

    /// Has all launches watched for a while, after a new site, kernel or high-water mark.
    pub fn note_change(&self) {
        self.uses.windows.note_change(self.writer.launches(), self.writer.clock());
    }

    #[inline(always)]
    pub(super) fn is_logging_frees(&self) -> bool {
        self.is_watching_launches() && self.uses.has_any.load(Relaxed)
    }

    #[inline(never)]
    pub(super) fn log_free(&self, address: u64, charge: Charge) {
        // What Python's shutdown frees stays in the live figures, and so do its uses.
        if charge.site == 0 || self.is_python_shutting_down() {
            return;
        }
        let birth = charge.birth(self.writer.clock());
        let was_watched = birth >= self.uses.windows.watched_since();
        let free = self.writer.describe_free(RecordId(charge.site), charge.bytes, was_watched);
        self.arrays.with_log(|log| {
            log.freed(address, (free, birth));
            if log.is_full() {
                self.settle(log);
            }
        });
    }

    fn enter(&self, log: &mut Log) {
        log.enter(|(free, birth), touch| self.writer.count_reads(free, touch.reads(birth), touch.clock()));
    }

    #[inline(never)]
    fn settle(&self, log: &mut Log) {
        self.enter(log);
        if log.with_touches(|touches| touches.has_overflowed()) {
            self.hide_uses();
        }
    }

    /// Counts the reads of the blocks that were freed last. Safe in a signal handler.
    pub fn settle_at_end(&self) {
        self.arrays.with_log_if_free(|log| self.enter(log));
    }

    /// Notes that something has just used blocks unseen.
    pub fn hide_uses(&self) {
        self.writer.see_uses_from(self.writer.clock() + 1);
    }

    /// Notes a new segment's stream, as the next launch shows it. A pool caches memory for that stream alone.
    #[cold]
    fn note_stream(&self, segment: RecordId, stream: usize) {
        let mut noted = lock(&self.uses.noted);
        if noted.streams.len() < NOTED_SITES || noted.streams.contains_key(&segment) {
            let streams = noted.streams.entry(segment).or_default();
            streams.extend((streams.len() < NOTED_STREAMS).then_some(stream));
        }
    }

    /// Every array and CUDA block in use, sorted by address.
    pub fn used_blocks(&self) -> Vec<UsedBlock> {
        let cuda = self.blocks.select(|address, block| Some((address, block.charge))).into_iter();
        let cuda = cuda.filter(|&(_, charge)| self.kind_of(charge).is_some_and(|kind| kind.is_in_use()));
        let before = self.writer.clock();
        let mut blocks: Vec<_> = self.arrays.all().into_iter().chain(cuda).collect();
        blocks.sort_unstable_by_key(|&(address, _)| address);
        // An array that is known by a handle covers no range of addresses, so give it one byte.
        let has_address = |charge| self.kind_of(charge).is_some_and(|kind| kind.layer.facts().has_addresses);
        let extent =
            |&(start, charge)| (start, if has_address(charge) { charge } else { Charge { bytes: 1, ..charge } });
        let (extents, now): (Vec<_>, _) = (blocks.iter().map(extent).collect(), self.writer.clock());
        let touches = self.arrays.with_log(|log| {
            self.settle(log);
            log.with_touches(|touches| {
                // Fold only if nothing was allocated since the list was made, or the new block would lose its uses.
                if touches.count() > 2 * blocks.len() + SPARE_ADDRESSES && now == before {
                    touches.fold(&extents, now);
                }
                touches.clone()
            })
        });
        let shared = lock(&self.uses.shared).clone();
        let is_shared = |address, birth| {
            shared.range(..=address).next_back().is_some_and(|(_, &(end, clock))| address < end && birth <= clock)
        };
        let describe = |((address, charge), (touch, has_escaped)): ((u64, Charge), (_, bool))| UsedBlock {
            address,
            charge,
            birth: charge.birth(now),
            touch,
            has_escaped: has_escaped || is_shared(address, charge.birth(now)),
        };
        blocks.into_iter().zip(touches.of_blocks(&extents, now)).map(describe).collect()
    }

    /// Sums up `blocks` by site, and stores that as the latest snapshot of uses.
    pub fn note_uses(&self, mut blocks: Vec<UsedBlock>) -> Uses {
        let (clock, launches) = (self.writer.clock(), self.watched_launches());
        blocks.retain(|block| block.charge.site != 0);
        blocks.sort_unstable_by_key(|block| (block.charge.site, block.birth));
        let noted = &mut *lock(&self.uses.noted);
        noted.piles.retain(|&site, pile| pile.clock >= self.writer.first_allocation_clock(site));
        let mut sites = Vec::new();
        let by_site: Vec<_> = blocks.chunk_by(|one, other| one.charge.site == other.charge.site).collect();
        let fits = |&each: &usize| by_site.iter().map(|it| it.len().min(each)).sum::<usize>() <= SAMPLED_BLOCKS;
        let sampled = (2..=8).rev().map(|power| 1 << power).find(fits).unwrap_or(2);
        for blocks in by_site {
            let site = RecordId(blocks[0].charge.site);
            // Sample more blocks of a site that grew over several steps, since a verdict may depend on it.
            let sampled = if self.writer.gaining_steps(site) > 2 { sampled.max(SAMPLED_OF_GAINING) } else { sampled };
            let sum = summary(blocks, sampled, clock, launches);
            let is_remnant = noted.piles.get(&site).is_some_and(|pile| {
                sum.bytes < pile.bytes / 2 && pile.clock >= self.writer.last_allocation_clock(site)
            });
            match blocks.len() >= PILE_BLOCKS {
                _ if is_remnant => {}
                true => _ = noted.piles.insert(site, sum),
                false => {
                    noted.piles.remove(&site);
                    sites.push(sum);
                }
            }
        }
        sites.extend(noted.piles.values().cloned());
        sites.sort_by_key(|sum| (Reverse(sum.bytes), sum.site));
        sites.drain(NOTED_SITES.min(sites.len())..).for_each(|sum| _ = noted.piles.remove(&sum.site));
        let streams = noted.streams.iter().map(|(&site, streams)| (site, streams.len() as u64));
        let uses =
            Uses { clock, launches: Some(launches), sites, streams: streams.filter(|&(_, count)| count > 1).collect() };
        self.writer.add_note_to(&mut noted.ring, &Note::Uses(uses.clone()));
        uses
    }

    /// Samples uses when a pile loses its first block. A free alone sees only the uses of a block's first address.
    #[cold]
    pub(super) fn sample_before_release(&self) {
        let _uncancellable = Uncancellable::new();
        // A leak among temporaries comes here in every step, so this has a budget apart from the periodic samples.
        self.uses.at_release.spend(&self.writer, || self.sample_uses());
    }

    /// Stores a snapshot of the uses of all blocks, unless there have been none.
    pub fn sample_uses(&self) -> Option<Uses> {
        self.uses.has_any.load(Relaxed).then(|| wiping_after(|| self.note_uses(self.used_blocks())))
    }

    /// Like [`Self::sample_uses`], unless Python's shutdown has begun: the snapshot would lack the blocks it freed.
    pub(super) fn sample_uses_before_shutdown(&self) {
        wiping_after(|| {
            let blocks = self.uses.has_any.load(Relaxed).then(|| self.used_blocks());
            blocks.filter(|_| !self.has_python_ended()).map(|blocks| self.note_uses(blocks))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::{Charge, UsedBlock, sample_of};

    #[test]
    fn a_sample_is_even_and_has_both_ends() {
        let block =
            |birth| UsedBlock { address: birth, charge: Charge::new(1, 512), birth, touch: None, has_escaped: false };
        let births = |count: u64, most| -> Vec<_> {
            sample_of(&(0..count).map(block).collect::<Vec<_>>(), most).iter().map(|it| it.birth).collect()
        };
        assert_eq!(births(101, 5), [0, 25, 50, 75, 100]);
        assert_eq!([births(3, 5), births(1, 5), births(0, 5)], [vec![0, 1, 2], vec![0], vec![]]);
    }
}
