//! PyTorch 1.13 and later. Its caching allocator tells the profiler of every tensor, whether or not one is running.

use super::{Errand, StackArguments};
use crate::loader::lookup::Library;
use crate::loader::{Call, modules};
use crate::recorder::{self, CudaRequest, Recorder};
use crate::thread::{self, Scoped};
use gpuleak_ledger::lock;
use gpuleak_recording::hint::rarely;
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

hooks! {
    /// 1.13 has the totals signed, later releases unsigned.
    pub static HOOKS: Framework -> usize;

    usage "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
        (address: u64, bytes: i64, allocated: u64, reserved: u64, device: u16)
        => |call| on_usage(call, address, bytes, device);
    usage_1_13 "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
        (address: u64, bytes: i64, allocated: u64, reserved: u64, device: u16)
        => |call| on_usage(call, address, bytes, device);
    out_of_memory "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
        (bytes: u64, allocated: u64, reserved: u64, device: u16)
        => |call| on_out_of_memory(call, bytes, device);
    out_of_memory_1_13 "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"
        (bytes: u64, allocated: u64, reserved: u64, device: u16)
        => |call| on_out_of_memory(call, bytes, device);
    execute "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"
        (a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, rest: StackArguments)
        => |call| on_backward(call);
    thread_init "_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb"
        (engine: usize, device: usize, queue: usize, counted: usize)
        => |call| on_autograd_thread(call);
    blas_handle "_ZN2at4cuda24getCurrentCUDABlasHandleEv"() => |call| on_workspace(call);
    blas_lt_workspace "_ZN2at4cuda22getCUDABlasLtWorkspaceEv"() => |call| on_workspace(call);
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
    count_tensor(address, bytes, device);
    call.forward()
}

#[inline(never)]
fn count_tensor(address: u64, bytes: i64, device: u16) {
    match tensors_on(device) {
        Some(kind) if bytes > 0 => recorder::array_allocated(kind, address, bytes as u64),
        Some(_) if bytes < 0 => recorder::array_freed(address),
        _ => {}
    }
}

fn on_out_of_memory(call: Call<impl FnOnce() -> usize>, bytes: u64, device: u16) -> usize {
    if let Some(kind) = tensors_on(device) {
        recorder::starting(|recorder| recorder.pool_refused(kind, Some(bytes)));
    }
    call.forward()
}

pub fn claim(recorder: &Recorder, request: &CudaRequest, caller: usize) -> Option<(Layer, Role)> {
    if request.memory != Memory::Device || !modules::with_module_at(caller, |module| module.is_named("libc10_cuda"))? {
        return None;
    }
    // With `backend:cudaMallocAsync`, or with caching off, there are no events, but each tensor is one CUDA call.
    let is_off = |name| std::env::var_os(name).is_some_and(|value| value != "0");
    if request.is_ordered || is_off("PYTORCH_NO_CUDA_MEMORY_CACHING") {
        return Some((Layer::PyTorch, Role::Unpooled));
    }
    let library = Library::holding(caller)?;
    if [&usage::ENTRY, &usage_1_13::ENTRY].iter().all(|entry| library.symbol(entry.symbol).is_none()) {
        recorder
            .blind_spot("This PyTorch's tensors cannot be seen; its memory is blamed on the lines that grew its pool.");
        return None;
    }
    Some((Layer::PyTorch, Role::Segment))
}

/// The Python stacks of the `backward()` calls in progress. Autograd threads have no frames of their own to show.
#[derive(Default)]
pub struct BackwardPasses {
    open: Mutex<Vec<RecordId>>,
    /// The stack that all of them share.
    published: AtomicU32,
}

impl BackwardPasses {
    /// Changes the list, and says whether the calls in it differ.
    fn update(&self, change: impl FnOnce(&mut Vec<RecordId>)) -> bool {
        let mut open = lock(&self.open);
        change(&mut open);
        let differ = open.iter().any(|stack| Some(stack) != open.first());
        self.published.store(open.first().filter(|_| !differ).map_or(0, |stack| stack.0), Relaxed);
        differ
    }
}

struct OpenPass(RecordId);

impl Drop for OpenPass {
    fn drop(&mut self) {
        recorder::if_started(|recorder| {
            recorder.adapters.pytorch.update(|open| {
                open.iter().position(|&stack| stack == self.0).map(|index| open.swap_remove(index));
            })
        });
    }
}

fn on_backward(call: Call<impl FnOnce() -> usize>) -> usize {
    // A pass nested in another, as in checkpointing, belongs to the outer one's line.
    let is_nested = thread::current().is_autograd.get();
    let _open = (!is_nested).then(|| {
        recorder::if_started(|recorder| {
            let stack = recorder.python_stack();
            if recorder.adapters.pytorch.update(|open| open.push(stack)) {
                recorder.blind_spot(
                    "Different lines ran backward() at the same time; what they allocated then has no line.",
                );
            }
            OpenPass(stack)
        })
    });
    call.forward()
}

/// cuBLAS's workspace comes from the tensors' pool, on the line of the first matrix product.
fn on_workspace(call: Call<impl FnOnce() -> usize>) -> usize {
    let _workspace = Scoped::set(&thread::current().in_workspace, true);
    call.forward()
}

fn on_autograd_thread(call: Call<impl FnOnce() -> usize>) -> usize {
    let _autograd = Scoped::set(&thread::current().is_autograd, true);
    call.forward()
}

#[inline]
pub fn errand(recorder: &Recorder) -> Option<Errand> {
    rarely(thread::current().is_autograd.get())
        .then(|| Errand { stack: RecordId(recorder.adapters.pytorch.published.load(Relaxed)), is_backward: true })
}
