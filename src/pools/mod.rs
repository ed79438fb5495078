//! Frameworks' pools, one file each. An adapter reports three things: allocated, freed and out of memory.

mod cupy;
mod jax;
mod messages;
mod mxnet;
mod needs;
mod pytorch;
mod tensorflow;
mod theano;

pub use jax::buffer_asked_about;

use crate::recorder::{CudaRequest, Recorder};
use crate::thread;
use gpuleak_recording::{Layer, Memory, RecordId, Role};
use needs::Callers;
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
    let callers = Callers::of(stack);
    note_missing_hooks(recorder, &callers);
    let in_pool = thread::current().in_pool.get();
    // Pinned host pools are not followed, so their blocks are judged as CUDA's, unless tensors turn out to lie in them.
    if request.memory == Memory::Pinned && in_pool != Some(Layer::PyTorch) {
        return None;
    }
    // Another pool may take its memory from PyTorch's.
    let of_pytorch = || pytorch::claim(request, &callers);
    (pytorch::is_growing().then(of_pytorch).flatten())
        .or(in_pool.map(|pool| (pool, Role::Segment)))
        .or_else(of_pytorch)
        .or_else(|| jax::claim(request, &callers))
}

/// Has the report say what is lost of each framework among `callers` that gets around one of its hooks.
fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    pytorch::note_missing_hooks(recorder, callers);
    cupy::note_missing_hooks(recorder, callers);
    jax::note_missing_hooks(recorder, callers);
    mxnet::note_missing_hooks(recorder, callers);
    tensorflow::note_missing_hooks(recorder, callers);
    theano::note_missing_hooks(recorder, callers);
}

/// For a plug-in's entry point, which is only ever fetched with `dlsym`: what to hand out in place of the real one.
pub fn plugin_wrapper(name: &CStr) -> Option<fn(usize) -> usize> {
    match name.to_bytes() {
        b"PyInit_memory" | b"PyModExport_memory" => Some(cupy::wrap_module_init),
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
