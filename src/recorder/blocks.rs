//! Blocks coming and going, in both layers.

use super::Recorder;
use crate::{python, thread};
use gpuleak_ledger::{Block, Charge};
use gpuleak_recording::write::Release;
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind};

/// What a CUDA call asked for.
pub struct CudaRequest {
    pub call: &'static str,
    pub memory: Memory,
    pub device: Option<u8>,
    pub is_ordered: bool,
    pub bytes: u64,
}

impl Recorder {
    #[inline]
    pub fn charge(&self, site: RecordId, bytes: u64) -> Charge {
        if !site.is_some() {
            return Charge::new(0, bytes);
        }
        let counted = self.writer.allocated(site, bytes);
        self.alarms.allocated(self, site, counted);
        Charge { site: site.0, counter: counted.counter.0, bytes }
    }

    /// Counts a CUDA block against the calling stack.
    pub fn cuda_allocated(&self, request: &CudaRequest) -> Charge {
        self.cuda_granted(request.bytes);
        self.charge(self.cuda_site(request), request.bytes)
    }

    pub fn kind_of(&self, charge: Charge) -> Option<SiteKind> {
        (charge.site != 0).then(|| self.writer.site_kind(RecordId(charge.site)))?
    }

    fn is_segment(&self, charge: Charge) -> bool {
        self.kind_of(charge).is_some_and(|kind| kind.role == Role::Segment)
    }

    /// Notes where CUDA memory lies, if it is a segment.
    pub fn place(&self, address: u64, charge: Charge) {
        if self.is_segment(charge) {
            self.segments.insert(address, charge);
        }
    }

    /// Enters a CUDA block in the ledger, or puts it back.
    pub fn insert_block(&self, address: u64, block: Block) {
        self.place(address, block.charge);
        if let Some(stale) = self.blocks.insert(address, block) {
            self.released(stale.charge, Release::Freed);
        }
    }

    /// Takes a CUDA block out of the ledger, before the call that frees it.
    pub fn take_block(&self, address: u64) -> Option<Block> {
        let block = self.blocks.take(address)?;
        if self.is_segment(block.charge) {
            self.segments.remove(address, 1);
        }
        Some(block)
    }

    /// The kind of an array of `pool` at `address`, if that lies in one of the pool's segments.
    pub fn kind_in_segment(&self, pool: Layer, address: u64) -> Option<SiteKind> {
        let segment = self.kind_of(self.segments.around(address)?).filter(|segment| segment.pool == Some(pool))?;
        Some(SiteKind::new(pool, segment.memory, segment.device))
    }

    /// Counts a framework's array against the calling stack.
    #[inline]
    pub fn array_allocated(&self, kind: SiteKind, address: u64, bytes: u64) {
        thread::current().segment_refused.set(false);
        if let Some(stale) = self.arrays.insert(address, self.charge(self.array_site(kind), bytes)) {
            self.released(stale, Release::Freed);
        }
    }

    /// Every live array, by address.
    pub fn live_arrays(&self) -> Vec<(u64, Charge)> {
        self.arrays.iter().map(|entry| (*entry.key(), *entry.value())).collect()
    }

    #[inline]
    pub fn array_freed(&self, address: u64) {
        if let Some((_, charge)) = self.arrays.remove(&address) {
            self.released(charge, Release::Freed);
        }
    }

    #[inline]
    pub fn released(&self, charge: Charge, why: Release) {
        let site = RecordId(charge.site);
        if site.is_some() {
            let is_shutdown = why == Release::Freed && self.is_freed_by_python_shutdown(site);
            self.writer.released(
                RecordId(charge.counter),
                charge.bytes,
                if is_shutdown { Release::AtShutdown } else { why },
            );
        }
    }

    /// Exit callbacks count as shutdown, since Numba frees its arrays in one, unless they go on to allocate.
    #[inline]
    pub(super) fn is_python_shutting_down(&self) -> bool {
        self.holders.exit_clock().is_some_and(|clock| clock == self.writer.clock())
            || python::interpreter().is_some_and(|python| !python.is_running())
    }

    /// A program that embeds Python may go on after it, so its native blocks are still counted as they go.
    #[inline]
    fn is_freed_by_python_shutdown(&self, site: RecordId) -> bool {
        let is_a_frameworks = |kind: SiteKind| kind.layer != Layer::Cuda || kind.pool.is_some();
        self.is_python_shutting_down()
            && self.stacks.has_seen_python()
            && (self.writer.is_python_site(site) || self.writer.site_kind(site).is_some_and(is_a_frameworks))
    }
}
