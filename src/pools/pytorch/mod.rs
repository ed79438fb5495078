//! PyTorch 1.13 and later. Its caching allocator tells the profiler of every tensor, whether or not one is running.

mod backward;
mod errors;
mod growth;
pub mod older;
mod shapes;

pub use growth::is_growing;

use super::needs::{Callers, Need};
use gpuleak_capture::arch::ResultAddress;
use gpuleak_capture::hook::Call;
use gpuleak_capture::process::attachment;
use gpuleak_capture::python::api::Gil;
use gpuleak_capture::recorder::{self, CudaRequest, Recorder};
use gpuleak_capture::sys::modules;
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::{fit, process};
use gpuleak_linux::hint::rarely;
use gpuleak_recording::{Layer, Memory, Role, SiteKind};

/// The library that has the allocators.
const ALLOCATOR: &str = "libc10_cuda";

// 1.13 has the totals signed, later releases unsigned.
hooks! {
    linked;

    usage "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
        (address: u64, bytes: i64, allocated: u64, reserved: u64, device: u16)
        => |call| on_usage(call, address, bytes, device);
    usage_1_13 "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
        (address: u64, bytes: i64, allocated: u64, reserved: u64, device: u16)
        => |call| on_usage(call, address, bytes, device);

    blas_handle "_ZN2at4cuda24getCurrentCUDABlasHandleEv"() => |call| on_workspace(call);
    blas_handle_to_set_up "_ZN2at4cuda24getCurrentCUDABlasHandleEb"(sets_up: usize) => |call| on_workspace(call);
    blas_handle_with_workspace "_ZN2at4cuda37getCurrentCUDABlasHandleWithWorkspaceEv"(result: ResultAddress)
        => |call| on_workspace(call);
    blas_workspace "_ZN2at4cuda25allocateCUDABlasWorkspaceEm"(result: ResultAddress, bytes: u64) => |call| on_workspace(call);
    blas_lt_workspace "_ZN2at4cuda22getCUDABlasLtWorkspaceEv"() => |call| on_workspace(call);
    blas_lt_workspace_of_size "_ZN2at4cuda22getCUDABlasLtWorkspaceEm"(bytes: u64) => |call| on_workspace(call);
}

static TENSORS: Need = Need::new(
    &[ALLOCATOR],
    &[&usage::ENTRY, &usage_1_13::ENTRY],
    "This PyTorch's tensors cannot be seen; its memory is blamed on the lines that grew its pool.",
);
static WORKSPACES: Need = Need::new(
    &["libtorch_cuda"],
    &[&blas_handle::ENTRY, &blas_handle_with_workspace::ENTRY],
    "This PyTorch's cuBLAS workspaces cannot be told from its tensors.",
);

fn is_in_allocator(address: usize) -> bool {
    modules::with_module_at(address, |module| module.is_named(ALLOCATOR)) == Some(true)
}

/// `c10::Device` is a type byte and an index byte. CPU tensors come through the same functions.
#[inline]
fn tensors_on(device: u16) -> Option<SiteKind> {
    const CUDA: u8 = 1;
    let [kind, index] = device.to_le_bytes();
    (kind == CUDA).then_some(SiteKind::new(Layer::PyTorch, Memory::Device, Some(index)))
}

#[inline(always)]
fn on_usage(call: Call<impl FnOnce() -> usize>, address: u64, bytes: i64, device: u16) -> usize {
    match tensors_on(device) {
        Some(SiteKind { device: Some(index), .. }) if bytes > 0 => count_tensor(index, address, bytes as u64),
        Some(_) if bytes < 0 => {
            recorder::array_freed(address);
            if rarely(fit::is_asked_for()) {
                fit::with(|fit, _| fit.tensor_freed(address));
            }
        }
        _ => {}
    }
    call.forward()
}

#[inline(never)]
fn count_tensor(index: u8, address: u64, bytes: u64) {
    // The kind is made where it is used, so that it stays in registers.
    let kind = move || SiteKind::new(Layer::PyTorch, Memory::Device, Some(index));
    if rarely(growth::must_look_beneath() | fit::is_asked_for()) {
        return count_unusual_tensor(kind(), address, bytes);
    }
    process::array_allocated(kind, address, bytes);
}

#[cold]
#[inline(never)]
fn count_unusual_tensor(mut kind: SiteKind, address: u64, bytes: u64) {
    if growth::must_look_beneath() {
        kind.memory = growth::look_beneath(address, bytes);
    }
    process::starting(|recorder| match fit::is_asked_for() {
        true => fit::tensor_allocated(recorder, kind, address, bytes),
        false => _ = recorder.array_allocated(kind, address, bytes),
    });
}

/// cuBLAS's workspace comes from the tensors' pool, on the line of a matrix product.
fn on_workspace(call: Call<impl FnOnce() -> usize>) -> usize {
    let _workspace = Scoped::set(&thread::current().in_workspace, true);
    call.forward()
}

/// Under `gpuleak fit`, when Python has looked up the entry point of a module called `_C`. It gets the real one.
pub fn before_import(real: usize) -> usize {
    if modules::with_module_at(real, |module| module.path_contains("/torch/_C.")) == Some(true) {
        // SAFETY: Python looks an entry point up with the GIL.
        unsafe { Gil::assume() }.and_then(fit::follow_pytorch);
    }
    real
}

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    if callers.include("libc10") || callers.include("libtorch") {
        let needs = [&TENSORS, &WORKSPACES, &growth::NEED, &shapes::NEED]
            .into_iter()
            .chain(&errors::NEEDS)
            .chain(&backward::NEEDS);
        needs.for_each(|need| need.note_if_unmet(recorder));
    }
}

/// A `MemPool`'s own allocator, or a preloaded wrapper, may lie between PyTorch's allocator and CUDA.
pub fn claim(recorder: &Recorder, request: &CudaRequest, callers: &Callers) -> Option<(Layer, Role)> {
    if !callers.include(ALLOCATOR) {
        return None;
    }
    let is_off = || std::env::var_os("PYTORCH_NO_CUDA_MEMORY_CACHING").is_some_and(|value| value == "1");
    // A thread may have missed the cache just before attaching. Listing older memory waits for its allocator lock.
    let sees_misses = growth::NEED.is_met() && (recorder.is_older_listed() || !attachment::has_older_memory());
    let is_segment = is_growing() || !(sees_misses || request.is_ordered || is_off());
    if is_segment {
        return TENSORS.is_met().then_some((Layer::PyTorch, Role::Segment));
    }
    // With `backend:cudaMallocAsync`, or with caching off, there are no events, but each tensor is one CUDA call.
    Some((Layer::PyTorch, Role::Unpooled))
}
