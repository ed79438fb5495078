//! Frameworks' pools, one file each. An adapter reports three things: allocated, freed and out of memory.

mod cupy;
mod jax;
mod mxnet;
mod pytorch;
mod tensorflow;
mod theano;

pub use jax::buffer_asked_about;

use crate::loader::modules;
use crate::recorder::{CudaRequest, Recorder};
use crate::thread;
use gpuleak_recording::{Layer, Memory, RecordId, Role};
use std::ffi::CStr;

/// Work that a thread does for another: whose Python line it belongs to.
#[derive(Clone, Copy, Default)]
pub struct Errand {
    pub stack: RecordId,
    pub is_backward: bool,
}

/// What the calling thread is doing for another, if anything.
#[inline]
pub fn errand(recorder: &Recorder) -> Errand {
    pytorch::errand(recorder)
        .unwrap_or_else(|| Errand { stack: thread::current().carried_stack.get(), is_backward: false })
}

/// What adapters keep for the length of a recording.
#[derive(Default)]
pub struct Adapters {
    pytorch: pytorch::BackwardPasses,
    jax: jax::Plugin,
    mxnet: mxnet::Backlog,
    tensorflow: tensorflow::DevicePools,
    theano: theano::Buffers,
}

/// Whether a CUDA call with this native stack is a pool's, and what the block is to that pool. It must be known
/// before the block is counted, or a segment would raise the peak.
pub fn claim(recorder: &Recorder, request: &CudaRequest, stack: &[usize]) -> Option<(Layer, Role)> {
    // Pinned host pools are not followed, so their blocks are judged as CUDA's.
    if request.memory == Memory::Pinned {
        return None;
    }
    if let Some(pool) = thread::current().in_pool.get() {
        return Some((pool, Role::Segment));
    }
    let is_cuda = |address| modules::with_module_at(address, |module| module.is_named("libcuda")) == Some(true);
    let caller = stack.iter().copied().find(|&address| !is_cuda(address))?;
    pytorch::claim(recorder, request, caller).or_else(|| jax::claim(caller))
}

/// For a plug-in's entry point, which is only ever fetched with `dlsym`: what to hand out in place of the real one.
pub fn plugin_wrapper(name: &CStr) -> Option<fn(usize) -> usize> {
    match name.to_bytes() {
        b"PyInit_memory" => Some(cupy::wrap_module_init),
        b"GetPjrtApi" => Some(jax::wrap_get_api),
        _ => None,
    }
}

/// What adapters could not hook. They find that out on import, before there is a recording to say so in.
pub fn note_blind_spots(recorder: &Recorder) {
    let texts = [cupy::blind_spot(), jax::blind_spot(), mxnet::blind_spot()];
    texts.into_iter().flatten().for_each(|text| recorder.blind_spot(text));
}

/// Stands for any list of integer and pointer arguments, so that a hook forwards them without knowing them.
#[repr(C)]
#[derive(Clone, Copy)]
struct StackArguments([usize; 8]);
