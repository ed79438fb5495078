//! CUDA's blocks coming and going, and the counting that they share with arrays.

use super::Recorder;
use super::uses::PILE_BLOCKS;
use crate::python;
use crate::sys::stacks::wiping_after;
use crate::sys::thread;
use gpuleak_ledger::{Block, Charge};
use gpuleak_linux::hint::rarely;
use gpuleak_recording::write::Release;
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind};

/// Whether a CUDA call with this native stack is a pool's, and what the block is to that pool. It must be known before
/// the block is counted, or a segment would raise the peak.
pub type Classifier = fn(&Recorder, &CudaRequest, &[usize]) -> Option<(Layer, Role)>;

/// What a CUDA call asked for.
pub struct CudaRequest {
    pub classify: Classifier,
    pub call: &'static str,
    pub memory: Memory,
    pub device: Option<u8>,
    pub is_ordered: bool,
    pub bytes: u64,
}

impl Recorder {
    /// Counts a block that has no address yet.
    pub fn charge(&self, site: RecordId, bytes: u64) -> Charge {
        self.charge_at(0, site, bytes)
    }

    #[inline(always)]
    pub(super) fn charge_at(&self, address: u64, site: RecordId, bytes: u64) -> Charge {
        if rarely(!site.is_some()) {
            return Charge::new(0, bytes);
        }
        self.list_blocks_if_due();
        let counted = self.writer.allocated_at(address, site, bytes);
        self.alarms.allocated(self, site, bytes, counted);
        Charge { site: site.0, born: counted.clock as u32, bytes }
    }

    /// Counts a CUDA block against the calling stack.
    pub fn cuda_allocated(&self, request: &CudaRequest) -> Charge {
        self.cuda_granted(request.bytes);
        if request.is_ordered {
            thread::current().segment_refused.set(false);
        }
        self.charge(self.cuda_site(request), request.bytes)
    }

    pub fn kind_of(&self, charge: Charge) -> Option<SiteKind> {
        (charge.site != 0).then(|| self.writer.site_kind(RecordId(charge.site)))?
    }

    fn is_segment(&self, charge: Charge) -> bool {
        self.kind_of(charge).is_some_and(|kind| kind.role == Role::Segment)
    }

    /// Notes where CUDA memory lies.
    pub fn place(&self, address: u64, charge: Charge) {
        self.uses.note_memory(address, charge.bytes);
        if self.is_segment(charge) {
            thread::current().new_segment.set(RecordId(charge.site));
            wiping_after(|| self.add_segment(address, charge));
        }
    }

    /// Enters a CUDA block in the ledger.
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
            self.remove_segments(address, 1);
        }
        Some(block)
    }

    /// Counts a release. Returns the site's high-water mark of blocks, if this is the first to go since it was set.
    #[inline(always)]
    fn count_release(&self, address: u64, charge: Charge, why: Release) -> u64 {
        let site = RecordId(charge.site);
        if site.is_some() {
            self.writer.released_at(address, site, charge.bytes, 0, self.true_cause(site, why))
        } else {
            0
        }
    }

    pub fn released(&self, charge: Charge, why: Release) {
        self.count_release(0, charge, why);
    }

    #[inline(always)]
    fn list_blocks_if_due(&self) {
        if rarely(self.writer.is_list_due()) {
            self.list_blocks(None);
        }
    }

    /// Counts the end of a block, with the uses of the address. No lock of the recorder may be held.
    #[inline(always)]
    pub fn freed(&self, address: u64, charge: Charge, why: Release) {
        if self.is_logging_frees() {
            self.log_free(address, charge);
        }
        if rarely(self.count_release(address, charge, why) >= PILE_BLOCKS as u64) {
            self.sample_before_release();
        }
        self.list_blocks_if_due();
    }

    /// Undoes [`Self::take_block`] and [`Self::freed`], after CUDA has refused the free.
    pub fn put_back(&self, address: u64, block: Block) {
        let site = RecordId(block.charge.site);
        if site.is_some() {
            self.writer.reinstate(site, block.charge.bytes, self.true_cause(site, Release::Freed));
        }
        self.insert_block(address, block);
    }

    /// Tells Python's shutdown from the program's own frees.
    #[inline(always)]
    pub(super) fn true_cause(&self, site: RecordId, why: Release) -> Release {
        let is_shutdown =
            why == Release::Freed && rarely(self.is_python_shutting_down()) && self.belongs_to_python(site);
        if is_shutdown { Release::AtShutdown } else { why }
    }

    /// Exit callbacks count as shutdown, since Numba frees its arrays in one, unless they go on to allocate.
    #[inline]
    pub(super) fn is_python_shutting_down(&self) -> bool {
        let exit_clock = self.exit_clock.get().copied();
        rarely(exit_clock.is_some()) && exit_clock == Some(self.writer.clock())
            || python::interpreter().is_some_and(|python| !python.is_running())
    }

    /// Whether Python is shutting down, and its exit callback has taken the last samples.
    pub(super) fn has_python_ended(&self) -> bool {
        self.exit_clock.get().is_some() && self.is_python_shutting_down()
    }

    /// Whether a site's blocks are Python's. A program that embeds Python may go on, and free native ones itself.
    #[cold]
    fn belongs_to_python(&self, site: RecordId) -> bool {
        let is_a_frameworks = |kind: SiteKind| kind.layer != Layer::Cuda || kind.pool.is_some();
        self.stacks.has_seen_python()
            && (self.writer.is_python_site(site) || self.writer.site_kind(site).is_some_and(is_a_frameworks))
    }
}
