//! Frameworks' arrays coming and going.
//!
//! A launch-bound model makes one every 20 microseconds, and in between evicts this code and its data from the nearest
//! caches. So each of the two paths is one straight function, and all that is rare is called from there.

use super::{Recorder, access};
use crate::sys::{sealed, thread};
use gpuleak_ledger::{Charge, Sleeper};
use gpuleak_linux::hint::rare_path;
use gpuleak_recording::write::Release;
use gpuleak_recording::{Amount, Layer, RecordId, Role, SiteKind};
use std::collections::HashMap;

#[inline(never)]
pub fn array_freed(address: u64) {
    if let Some(recorder) = access::recording() {
        access::guarded_lightly(
            #[inline(always)]
            || recorder.array_freed(address),
        );
    } else {
        sealed::note_free(address);
    }
}

impl Recorder {
    /// The kind of an array of `pool` at `address`, if that lies in one of the pool's segments.
    pub fn kind_in_segment(&self, pool: Layer, address: u64) -> Option<SiteKind> {
        let segment = self.kind_of(self.segments.around(address)?).filter(|segment| segment.pool == Some(pool))?;
        Some(SiteKind::new(pool, segment.memory, segment.device))
    }

    /// Counts an array of `pool`, if it lies in one of the pool's segments.
    pub fn array_allocated_in(&self, pool: Layer, address: u64, bytes: u64) {
        self.kind_in_segment(pool, address).map(|kind| self.array_allocated(kind, address, bytes));
    }

    /// Counts a framework's array against the calling stack, and returns that site.
    #[inline(always)]
    pub fn array_allocated(&self, kind: SiteKind, address: u64, bytes: u64) -> RecordId {
        let thread = thread::current();
        thread.segment_refused.set(false);
        let site = self.array_site(thread, kind, bytes);
        if let Some(stale) = self.arrays.insert(address, self.charge_at(address, site, bytes)) {
            rare_path();
            self.released(stale, Release::Freed);
        }
        site
    }

    #[inline(always)]
    pub fn array_freed(&self, address: u64) {
        self.array_freed_if(address, |_| true);
    }

    /// Frees an array only if `pool` counted it. A pool on top of another allocator leaves its arrays to that one.
    pub fn array_freed_by(&self, pool: Layer, address: u64) {
        self.array_freed_if(address, |array| self.kind_of(array).is_none_or(|kind| kind.layer == pool));
    }

    #[inline(always)]
    pub(super) fn array_freed_if(&self, address: u64, wanted: impl Fn(Charge) -> bool) {
        match self.arrays.take_if(address, wanted) {
            Ok(charge) => self.freed(address, charge, Release::Freed),
            Err(Some(sleeper)) => self.sleeper_freed(address, sleeper),
            Err(None) => {}
        }
    }

    #[cold]
    fn sleeper_freed(&self, address: u64, Sleeper { charge, asleep_bytes }: Sleeper) {
        let why = self.true_cause(RecordId(charge.site), Release::Freed);
        self.writer.released_at(address, RecordId(charge.site), charge.bytes, asleep_bytes, why);
    }

    /// Every site that holds memory now, without what is asleep.
    pub(super) fn holdings_awake(&self) -> Vec<(RecordId, Amount)> {
        let mut asleep = HashMap::<u32, Amount>::new();
        for Sleeper { charge, asleep_bytes } in self.arrays.sleepers() {
            let sum = asleep.entry(charge.site).or_default();
            *sum = *sum + Amount { bytes: asleep_bytes, blocks: (asleep_bytes == charge.bytes).into() };
        }
        let awake =
            |(site, held): (RecordId, Amount)| (site, held.less(asleep.get(&site.0).copied().unwrap_or_default()));
        let is_memory = |&(site, held): &(RecordId, Amount)| {
            held.blocks > 0 && self.writer.site_kind(site).is_some_and(|kind| kind.role != Role::Handle)
        };
        self.writer.holdings().into_iter().map(awake).filter(is_memory).collect()
    }
}
