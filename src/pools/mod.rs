//! Frameworks' pools, one file each. An adapter reports three things: allocated, freed and out of memory.

mod pytorch;

use crate::loader::modules;
use crate::recorder::{CudaRequest, Recorder};
use gpuleak_recording::{Layer, RecordId, Role};

/// Work that a thread does for another: whose Python line it belongs to.
#[derive(Clone, Copy, Default)]
pub struct Errand {
    pub stack: RecordId,
    pub is_backward: bool,
}

/// What the calling thread is doing for another, if anything.
#[inline]
pub fn errand(recorder: &Recorder) -> Errand {
    pytorch::errand(recorder).unwrap_or_default()
}

/// What adapters keep for the length of a recording.
#[derive(Default)]
pub struct Adapters {
    pytorch: pytorch::BackwardPasses,
}

/// Whether a CUDA call with this native stack is a pool's, and what the block is to that pool. It must be known
/// before the block is counted, or a segment would raise the peak.
pub fn claim(recorder: &Recorder, request: &CudaRequest, stack: &[usize]) -> Option<(Layer, Role)> {
    let is_cuda = |address| modules::with_module_at(address, |module| module.is_named("libcuda")) == Some(true);
    let caller = stack.iter().copied().find(|&address| !is_cuda(address))?;
    pytorch::claim(recorder, request, caller)
}

/// Stands for any list of integer and pointer arguments, so that a hook forwards them without knowing them.
#[repr(C)]
#[derive(Clone, Copy)]
struct StackArguments([usize; 8]);
