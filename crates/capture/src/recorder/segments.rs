//! Segments that only their address gives away: memory that a pool's arrays turn out to lie in, and memory that is
//! mapped where a pool slept.

use super::{Classifier, CudaRequest, Recorder};
use crate::sys::thread::{self, Scoped};
use gpuleak_ledger::{Block, Charge, Family, Vacancies, lock};
use gpuleak_recording::write::Release;
use gpuleak_recording::{Layer, RecordId, Role, SiteKind};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Mutex;

#[derive(Default)]
pub struct Sleep(Mutex<State>);

#[derive(Default)]
struct State {
    /// The ranges where segments were unmapped, each with the kind of its segment.
    vacancies: Vacancies<SiteKind>,
    /// Whether any pool has slept. One that only resizes by mapping leaves vacancies too, but nobody else fills those.
    has_slept: bool,
    /// The handles that were counted as segments before their address was known.
    presumed: HashSet<u64>,
}

impl Recorder {
    /// The calling stack's site, as that of a segment if `pool` is given.
    fn site_as(&self, pool: Option<Layer>, request: &CudaRequest) -> RecordId {
        let _in_pool = pool.map(|pool| Scoped::set(&thread::current().in_pool, Some(pool)));
        self.cuda_site(request)
    }

    /// Moves a block to the calling stack, as a segment if `pool` is given.
    fn recount(&self, charge: Charge, pool: Option<Layer>, call: &'static str, classify: Classifier) -> Charge {
        let Some(SiteKind { memory, device, .. }) = self.kind_of(charge) else { return charge };
        let site =
            self.site_as(pool, &CudaRequest { classify, call, memory, device, is_ordered: false, bytes: charge.bytes });
        self.released(charge, Release::Freed);
        self.charge(site, charge.bytes)
    }

    fn is_in_use(&self, charge: Charge) -> bool {
        self.kind_of(charge).is_some_and(SiteKind::is_in_use)
    }

    /// Makes segments of the CUDA blocks that an array of `pool` lies in. Says whether any known memory is there.
    pub fn adopt_segments(&self, pool: Layer, array: &Range<u64>, classify: Classifier) -> bool {
        let mappings = self.virtual_memory.mappings_in(array);
        for (range, charge) in mappings.into_iter().filter(|&(_, charge)| self.is_in_use(charge)) {
            let charge = self.recount(charge, Some(pool), "cuMemMap", classify);
            self.virtual_memory.set_charge(range.start, charge);
            self.place(range.start, Charge { bytes: range.end - range.start, ..charge });
        }
        if self.segments.around(array.start).is_some() {
            return true;
        }
        let holds_array = |start: u64, block: &Block| {
            (block.family != Family::Texture && array.start.wrapping_sub(start) < block.charge.bytes).then_some(start)
        };
        let Some(start) = self.blocks.select(holds_array).pop() else { return false };
        if let Some(mut block) = self.blocks.take(start) {
            if self.is_in_use(block.charge) {
                block.charge = self.recount(block.charge, Some(pool), "", classify);
            }
            self.insert_block(start, block);
        }
        true
    }

    /// Counts a `cuMemCreate`. Memory that would fit a sleeping pool's vacancy counts as its segment until it is
    /// mapped, since a peak that it raised as a plain block could not be taken back.
    pub fn created(&self, handle: u64, request: &CudaRequest) {
        let pool = {
            let State { vacancies, has_slept, presumed } = &mut *lock(&self.sleep.0);
            let fits = |kind: &SiteKind| (kind.memory, kind.device) == (request.memory, request.device);
            let pool = has_slept.then(|| vacancies.of_size(request.bytes).find(fits)?.pool).flatten();
            presumed.remove(&handle);
            presumed.extend(pool.map(|_| handle));
            pool
        };
        self.cuda_granted(request.bytes);
        self.virtual_memory.create(handle, self.charge(self.site_as(pool, request), request.bytes));
    }

    /// Notes a `cuMemMap`, which wakes any arrays that sleep there.
    pub fn mapped(&self, range: &Range<u64>, handle: u64, classify: Classifier) {
        let bytes = range.end - range.start;
        let Some(mut charge) = self.virtual_memory.map(range.start, bytes, handle) else { return };
        let is_in_use = self.is_in_use(charge);
        let (pool, was_presumed) = {
            let mut state = lock(&self.sleep.0);
            let pool = state.vacancies.take(range).and_then(|kind| kind.pool);
            state.has_slept |= pool.is_some() && is_in_use;
            (pool, state.presumed.remove(&handle))
        };
        let is_miscounted = if pool.is_some() { is_in_use } else { was_presumed };
        if is_miscounted {
            charge = self.recount(charge, pool, "cuMemMap", classify);
            self.virtual_memory.set_charge(range.start, charge);
        }
        self.place(range.start, Charge { bytes, ..charge });
        if pool.is_some() {
            self.arrays.wake(range, |array, bytes| self.writer.woke(RecordId(array.site), bytes));
        }
    }

    /// Notes that these segments, sorted by address, are no longer mapped. Any arrays that lie in them fall asleep.
    pub fn unmapped(&self, segments: &[(u64, Charge)]) {
        let kind = segments.first().and_then(|&(_, segment)| self.kind_of(segment));
        let Some(kind) = kind.filter(|kind| kind.pool.is_none_or(|pool| pool.facts().has_addresses)) else { return };
        let ranges: Vec<_> = segments.iter().map(|&(start, segment)| start..start + segment.bytes).collect();
        let is_the_pools =
            |array| self.kind_of(array).is_some_and(|it| it.role == Role::Block && Some(it.layer) == kind.pool);
        let mut has_slept = false;
        self.arrays.put_to_sleep(&ranges, is_the_pools, |array, bytes| {
            has_slept = true;
            self.writer.fell_asleep(RecordId(array.site), bytes);
        });
        let mut state = lock(&self.sleep.0);
        state.has_slept |= has_slept;
        ranges.iter().for_each(|range| state.vacancies.insert(range, kind));
    }

    /// Notes a `cuMemAddressFree`. Anyone may be given the range next.
    pub fn addresses_freed(&self, range: &Range<u64>) {
        lock(&self.sleep.0).vacancies.take(range);
    }
}
