//! Frameworks' pools, one module each. An adapter reports three things: allocated, freed and out of memory.

mod cupy;
mod ggml;
mod jax;
mod method_tables;
mod mxnet;
mod needs;
mod onnx_runtime;
mod pytorch;
mod rmm;
mod tensorflow;
mod theano;

pub use cupy::{bind_late as bind_in_python, wrapped};
pub use pytorch::is_growing as is_pytorch_growing;

use gpuleak_capture::fit;
use gpuleak_capture::holders::Tracked;
use gpuleak_capture::process::attachment;
use gpuleak_capture::python::api::Gil;
use gpuleak_capture::recorder::{CudaRequest, Recorder};
use gpuleak_capture::sys::{modules, thread};
use gpuleak_recording::{Gap, Layer, Memory, Role};
use needs::Callers;
use std::ffi::CStr;

/// Each check looks for its framework among the callers, and hooks it or notes a blind spot for a missing hook.
const CHECKS: [fn(&Recorder, &Callers); 8] = [
    ggml::follow,
    pytorch::note_missing_hooks,
    cupy::note_missing_hooks,
    jax::note_missing_hooks,
    mxnet::note_missing_hooks,
    rmm::note_missing_hooks,
    tensorflow::note_missing_hooks,
    theano::note_missing_hooks,
];

/// The recorder's [`gpuleak_capture::recorder::Classifier`].
pub fn claim(recorder: &Recorder, request: &CudaRequest, stack: &[usize]) -> Option<(Layer, Role)> {
    let callers = Callers::of(stack);
    CHECKS.iter().for_each(|check| check(recorder, &callers));
    let in_pool = thread::current().in_pool.get();
    // Pinned host pools are not followed, so their blocks are judged as CUDA's, unless tensors turn out to lie in them.
    // JAX's pinned pool is claimed, since it has only the staging memory for transfers.
    if request.memory == Memory::Pinned && in_pool != Some(Layer::PyTorch) {
        return jax::claim(request, &callers);
    }
    // Another pool may take its memory from PyTorch's.
    let of_pytorch = || pytorch::claim(recorder, request, &callers);
    (pytorch::is_growing().then(of_pytorch).flatten())
        .or(in_pool.map(|pool| (pool, Role::Segment)))
        .or_else(of_pytorch)
        .or_else(|| jax::claim(request, &callers))
        .or_else(|| rmm::claim(&callers, stack))
}

/// Counts the memory that the pools had before attaching. Another pool may take its memory from PyTorch's, so that is first.
pub fn list_older(recorder: &Recorder, gil: Gil, tracked: Option<&Tracked>) {
    pytorch::older::list(recorder, gil);
    tracked.into_iter().for_each(|tracked| cupy::older::list(recorder, gil, tracked));
}

/// Names the pools whose segments from before attaching cannot be listed. Arrays that come to lie there may be missed too.
pub fn note_missing_past(recorder: &Recorder) {
    let has_file = |part: &&str| modules::find_map(|module| module.path_contains(part).then_some(())).is_some();
    let unlisted = Layer::all().filter(|layer| layer.facts().unlisted_by.iter().any(has_file));
    for layer in unlisted.filter(|_| attachment::has_older_memory()) {
        let title = layer.title();
        recorder.writer.set_gap(Gap::UnlistedPool);
        recorder.blind_spot(format!(
            "{title} made its pool before gpuleak attached, so a leak inside that pool may be missed. To see its arrays, \
             start the job with gpuleak run."
        ));
    }
}

/// For a plug-in's entry point, which is only ever fetched with `dlsym`: what to hand out in place of the real one.
pub fn plugin_wrapper(name: &CStr) -> Option<fn(usize) -> usize> {
    match name.to_bytes() {
        b"PyInit_memory" | b"PyModExport_memory" => Some(cupy::wrap_module_init),
        b"PyInit__C" | b"PyModExport__C" if fit::is_asked_for() => Some(pytorch::before_import),
        b"GetProvider" => Some(onnx_runtime::before_provider),
        b"GetPjrtApi" => Some(jax::wrap_get_api),
        _ => None,
    }
}
