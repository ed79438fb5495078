//! Emptying the records of a site that holds nothing, so that another stack can have them.

use super::{NativeFrame, Writer, lock, stacks};
use crate::layout::{RecordId, Words, account, kind, series, site};
use crate::{SiteKind, SiteOrigin};
use foldhash::HashSet;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;

/// An idle site, which can be folded into its kind's stackless row so that its records can be reused.
pub(super) struct IdleSite {
    pub site: RecordId,
    pub kind: SiteKind,
    pub allocations: u64,
}

/// Stack records that no site has, by their kind and length.
#[derive(Default)]
pub(super) struct SpareStacks(BTreeSet<(u32, usize, RecordId)>);

impl SpareStacks {
    pub fn add(&mut self, writer: &Writer, origin: SiteOrigin) {
        for id in [origin.python, origin.native].into_iter().filter(|id| id.is_some()) {
            let head = writer.record(id, 1).at(0);
            self.0.insert((head as u32, (head >> 32) as usize, id));
        }
    }

    /// Stores a Python stack, in a spare record if one fits. `None` if there is no room.
    pub fn store_python(&mut self, writer: &Writer, frames: &[RecordId]) -> Option<RecordId> {
        self.store(writer, kind::PYTHON_STACK, &stacks::python_words(frames), || writer.add_python_stack(frames))
    }

    /// Stores a native stack, in a spare record if one fits. `None` if there is no room.
    pub fn store_native(&mut self, writer: &Writer, frames: &[NativeFrame]) -> Option<RecordId> {
        self.store(writer, kind::NATIVE_STACK, &stacks::native_words(frames), || writer.add_native_stack(frames))
    }

    /// Takes the shortest spare record that fits, or else adds one.
    fn store(&mut self, writer: &Writer, kind: u32, words: &[u64], add: impl FnOnce() -> RecordId) -> Option<RecordId> {
        if words.is_empty() {
            return Some(RecordId::NONE);
        }
        let shortest = self.0.range((kind, 1 + words.len(), RecordId::NONE)..).next().filter(|spare| spare.0 == kind);
        let Some(&spare @ (_, length_words, id)) = shortest else { return Some(add()).filter(|id| id.is_some()) };
        self.0.remove(&spare);
        stacks::fill(writer.record(id, length_words), words);
        Some(id)
    }
}

impl Writer {
    /// Whether nothing in a report would miss the site: it holds nothing, and did not at the peak or at a teardown.
    fn is_idle(&self, words: &[AtomicU64]) -> bool {
        let account = RecordId(words.at(site::ACCOUNT) as u32);
        let peak = self.record(account, account::WORDS).at(account::IN_USE + account::PEAK);
        let held_at_peak = words.at(site::PEAK_SEEN) == peak && words.at(site::BYTES_AT_PEAK) > 0;
        let is_empty = [site::LIVE + 1, site::TORN_DOWN + 1, site::FAILURES].iter().all(|&index| words.at(index) == 0);
        is_empty && !held_at_peak && words.at(site::ALLOCATED + 1) > 0
    }

    /// Those of `sites` that are idle and in no stored note, the most recently changed first.
    pub(super) fn idle_sites(&self, sites: impl Iterator<Item = RecordId>) -> Vec<IdleSite> {
        let in_notes: HashSet<_> = lock(&self.sites_in_notes).values().flatten().copied().collect();
        let describe = |id: RecordId| {
            let words =
                Some(self.record(id, site::WORDS)).filter(|words| self.is_idle(words) && !in_notes.contains(&id))?;
            let idle = IdleSite { site: id, kind: self.site_kind(id)?, allocations: words.at(site::ALLOCATED + 1) };
            Some(((words.at(site::SERIES + series::OPEN_TICK), words.at(site::LAST_ALLOCATION_CLOCK)), idle))
        };
        let mut idle: Vec<_> = sites.filter_map(describe).collect();
        idle.sort_unstable_by_key(|&(changed, _)| Reverse(changed));
        idle.into_iter().map(|(_, idle)| idle).collect()
    }

    /// Moves a site's totals to `row` and empties it, unless it is busy again or its count is no longer `allocations`.
    /// Returns the stacks that it had.
    pub(super) fn fold_site(&self, id: RecordId, allocations: u64, row: RecordId) -> Option<SiteOrigin> {
        let fold = |words: &[AtomicU64], _: &[AtomicU64]| {
            (self.is_idle(words) && words.at(site::ALLOCATED + 1) == allocations).then(|| {
                add_totals(self.record(row, site::WORDS), words);
                self.empty(words)
            })
        };
        self.change_site(id, fold)?
    }

    fn empty(&self, words: &[AtomicU64]) -> SiteOrigin {
        let (python, carried) = RecordId::unpack(words.at(site::PYTHON_STACKS));
        let (native, call) = RecordId::unpack(words.at(site::NATIVE_STACK_AND_CALL));
        self.give_up_history(&words[site::SERIES..][..series::WORDS]);
        words.set(site::ACCOUNT, site::with_gains(words.at(site::ACCOUNT), 0, 0));
        (site::LIVE..site::CHECKSUM).for_each(|index| words.set(index, 0));
        SiteOrigin { python, carried, native, call }
    }

    /// Makes an emptied site stand for another stack.
    pub(super) fn give_origin(&self, id: RecordId, origin: SiteOrigin) -> RecordId {
        super::sites::set_origin(self.record(id, site::WORDS), origin);
        id
    }

    /// When a site last allocated.
    pub fn last_allocation_clock(&self, id: RecordId) -> u64 {
        self.record(id, site::WORDS).at(site::LAST_ALLOCATION_CLOCK)
    }

    /// When a site first allocated. Anything known of its record from before then was of another stack.
    pub fn first_allocation_clock(&self, id: RecordId) -> u64 {
        self.record(id, site::WORDS).at(site::FIRST_ALLOCATION_CLOCK)
    }
}

fn add_totals(row: &[AtomicU64], folded: &[AtomicU64]) {
    let is_first = row.at(site::ALLOCATED + 1) == 0;
    for index in [site::FIRST_ALLOCATION_CLOCK, site::FIRST_ALLOCATION_LAUNCHES] {
        row.set(index, if is_first { folded.at(index) } else { row.at(index).min(folded.at(index)) });
    }
    for index in [site::LAST_ALLOCATION_CLOCK, site::LAST_ALLOCATION_LAUNCHES] {
        row.set(index, row.at(index).max(folded.at(index)));
    }
    for index in [site::ALLOCATED, site::ALLOCATED + 1] {
        row.set(index, row.at(index).saturating_add(folded.at(index)));
    }
    super::counters::seal(row);
}
