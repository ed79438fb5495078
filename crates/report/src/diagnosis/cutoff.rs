//! The moment up to which a run is judged, and what sites held then.

use super::{NamedRecording, NamedSite};
use gpuleak_recording::notes::{OutOfMemory, SiteUse, Uses};
use gpuleak_recording::{Amount, Range, RecordId};
use std::collections::HashMap;

/// So many blocks may be only the last step's temporaries.
const TEMPORARY_BLOCKS: u64 = 3;

/// The end of a run, or an out-of-memory error.
pub struct Cutoff<'a> {
    pub clock: u64,
    pub launches: u64,
    holdings: Option<HashMap<RecordId, Amount>>,
    /// The clock of the latest look at the blocks' uses, and what it found.
    pub looked_at: Option<u64>,
    pub uses: HashMap<RecordId, &'a SiteUse>,
}

/// What some sites held.
pub struct Held {
    /// Their last allocation.
    pub until: u64,
    /// What they held just after it, with any temporaries.
    pub then: Amount,
    /// What they kept, before any release of most of it.
    pub amount: Amount,
    /// When that release came, as when `main()` returns.
    pub released_at: Option<u64>,
}

pub fn summed_history(run: &NamedRecording, sites: &[NamedSite]) -> Vec<Range> {
    let Some((first, others)) = sites.split_first() else { return Vec::new() };
    let mut sum = run.recording.history(first.site);
    others.iter().for_each(|named| Range::add_all(&mut sum, &run.recording.history(named.site)));
    sum
}

impl<'a> Cutoff<'a> {
    fn new(clock: u64, launches: u64, holdings: Option<HashMap<RecordId, Amount>>, uses: Option<&'a Uses>) -> Self {
        let sites = uses.iter().flat_map(|uses| &uses.sites).map(|sum| (sum.site, sum)).collect();
        Self { clock, launches, holdings, looked_at: uses.map(|uses| uses.clock), uses: sites }
    }

    pub fn end(run: &NamedRecording<'a>) -> Self {
        let latest =
            |uses: &&Uses| (uses.clock, uses.sites.iter().map(|sum| (sum.last_launches, sum.read_bytes)).max());
        Self::new(
            run.recording.grid.clock(),
            run.recording.launches(),
            None,
            run.recording.notes.uses.iter().max_by_key(latest),
        )
    }

    pub fn of(run: &NamedRecording, error: &'a OutOfMemory) -> Self {
        let holdings = Some(error.holdings.iter().copied().collect());
        Self::new(error.clock.min(run.recording.grid.clock()), error.launches, holdings, error.uses.as_ref())
    }

    pub fn is_error(&self) -> bool {
        self.holdings.is_some()
    }

    /// What a site held at this moment.
    pub fn live(&self, named: &NamedSite) -> Amount {
        self.holdings.as_ref().map_or(named.site.live, |held| held.get(&named.site.id).copied().unwrap_or_default())
    }

    /// The most that a site can have kept.
    pub fn at_most(&self, named: &NamedSite) -> Amount {
        if self.is_error() { self.live(named) } else { named.site.after_last_allocation }
    }

    /// What one of several sites held when the last of them allocated, at `until`.
    pub fn held_at(&self, run: &NamedRecording, named: &NamedSite, until: u64) -> Amount {
        let (most, live) = (self.at_most(named), self.live(named));
        if most.blocks <= live.blocks || named.site.last_allocation_clock >= until {
            return if most.blocks < live.blocks { live } else { most };
        }
        let bucket = run.recording.grid.buckets().take_while(|bucket| bucket.end <= until).count();
        let bytes = run.recording.history(named.site).get(bucket).map_or(0, |range| range.greatest).min(most.bytes);
        let blocks = (u128::from(most.blocks) * u128::from(bytes)).div_ceil(most.bytes.max(1).into()) as u64;
        if bytes <= live.bytes { live } else { Amount { bytes, blocks } }
    }

    pub fn held_by(&self, run: &NamedRecording, sites: &[NamedSite]) -> Held {
        let until = sites.iter().map(|named| named.site.last_allocation_clock).max().unwrap_or(0).min(self.clock);
        let then: Amount = sites.iter().map(|named| self.held_at(run, named, until)).sum();
        let live: Amount = sites.iter().map(|named| self.live(named)).sum();
        let freed_blocks = then.blocks.saturating_sub(live.blocks);
        if freed_blocks <= live.blocks || live.blocks > 0 && freed_blocks <= TEMPORARY_BLOCKS {
            return Held { until, then, amount: live, released_at: None };
        }
        let history = summed_history(run, sites);
        let later = run.recording.grid.buckets().zip(&history).filter(|(bucket, _)| bucket.start > until);
        let mut gone = later.filter(|(_, range)| range.greatest <= then.bytes / 2);
        Held {
            until,
            then,
            amount: then,
            released_at: Some(gone.next().map_or(self.clock, |(bucket, _)| bucket.start)),
        }
    }
}
