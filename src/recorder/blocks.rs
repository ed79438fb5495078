//! Blocks coming and going, in both layers.

use super::Recorder;
use crate::{python, thread};
use gpuleak_ledger::Charge;
use gpuleak_recording::write::Release;
use gpuleak_recording::{Layer, Memory, RecordId, SiteKind};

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
    fn charge(&self, site: RecordId, bytes: u64) -> Charge {
        if site.is_some() {
            self.writer.allocated(site, bytes);
        }
        Charge { site: site.0, bytes }
    }

    /// Counts a CUDA block against the calling stack.
    pub fn cuda_allocated(&self, request: &CudaRequest) -> Charge {
        self.charge(self.cuda_site(request), request.bytes)
    }

    /// Counts a framework's array against the calling stack.
    pub fn array_allocated(&self, kind: SiteKind, address: u64, bytes: u64) {
        thread::current().segment_refused.set(false);
        if let Some(stale) = self.arrays.insert(address, self.charge(self.array_site(kind), bytes)) {
            self.released(stale, Release::Freed);
        }
    }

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
            self.writer.released(site, charge.bytes, if is_shutdown { Release::AtShutdown } else { why });
        }
    }

    /// A program that embeds Python may go on after it, so its native blocks are still counted as they go.
    #[inline]
    fn is_freed_by_python_shutdown(&self, site: RecordId) -> bool {
        let is_a_frameworks = |kind: SiteKind| kind.layer != Layer::Cuda || kind.pool.is_some();
        python::interpreter().is_some_and(|python| !python.is_running())
            && self.stacks.has_seen_python()
            && (self.writer.is_python_site(site) || self.writer.site_kind(site).is_some_and(is_a_frameworks))
    }
}
