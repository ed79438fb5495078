//! Theano's two pools: libgpuarray's cache, and CNMeM in the old backend.

use super::needs::{Callers, Need};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, PerRecording, Recorder};
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::sys::{Memo, modules};
use gpuleak_capture::{driver, python};
use gpuleak_ledger::Map;
use gpuleak_recording::{Layer, Memory, SiteKind};
use std::hash::BuildHasher;

// `gpucontext_init` has four arguments in 0.6, and three in 0.7.
hooks! {
    linked if has_known_abi;

    gpucontext_init(first: usize, second: usize, third: usize, fourth: usize) => |call| forward_in_pool(call);
    gpudata_alloc(context: usize, bytes: u64, data: usize, flags: i32, error: usize)
        => |call| on_new_buffer(call, context, bytes);
    gpudata_retain(handle: usize) => |call| on_retain(call, handle);
    gpudata_release(handle: usize) => |call| on_release(call, handle);
}

hooks! {
    linked;

    cnmemInit(count: i32, devices: usize, flags: u32) => |call| on_cnmem_init(call);
    cnmemMalloc(out: Out<u64>, bytes: u64, stream: usize) => |call| on_cnmem_malloc(call, out, bytes);
    cnmemFree(address: u64, stream: usize) => |call| on_cnmem_free(call, address);
}

const CNMEM_SUCCESS: i32 = 0;
const CNMEM_OUT_OF_MEMORY: i32 = 4;

const UNSEEN: &str = "This libgpuarray's arrays cannot be seen; its memory is blamed on the lines that grew its pool.";

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    static ARRAYS: Need = Need::new(&["libgpuarray"], &[&gpudata_alloc::ENTRY], UNSEEN);
    if callers.include("libgpuarray") {
        ARRAYS.note_if_unmet(recorder);
    }
}

static BUFFERS: PerRecording<Buffers> = PerRecording::new();

/// What is known of libgpuarray's objects.
#[derive(Default)]
struct Buffers {
    by_handle: Map<usize, Buffer>,
    /// libgpuarray leaves no CUDA context current, so after a failure the driver cannot name the device.
    kinds_by_context: Map<usize, SiteKind>,
}

/// Views share a buffer, which lives until the last of them goes.
struct Buffer {
    address: u64,
    references: usize,
}

/// Forwards a call, in which whatever is taken from CUDA is a segment. A new context may fill its cache at once.
fn forward_in_pool(call: Call<impl FnOnce() -> usize>) -> usize {
    let thread = thread::current();
    thread.segment_refused.set(false);
    let _in_pool = Scoped::set(&thread.in_pool, Some(Layer::Theano));
    call.forward()
}

/// What a failed request was for, when its pool cannot say.
fn likely_kind(recorder: &Recorder) -> SiteKind {
    let only_device = || {
        let mut devices = recorder.devices();
        devices.next().filter(|_| devices.next().is_none())
    };
    SiteKind::new(Layer::Theano, Memory::Device, driver::current_device().or_else(only_device))
}

/// Whether `function` is in libgpuarray 0.6 or 0.7. The library tells its ABI only by its name.
fn has_known_abi(function: usize) -> bool {
    static KNOWN: Memo<4> = Memo::new();
    // The key has the count of unloads, since another library may be loaded at this address afterwards.
    let key = foldhash::fast::FixedState::default().hash_one((function, modules::unloads()));
    if KNOWN.get(key).is_some() {
        return true;
    }
    let is_known = modules::with_module_at(function, |module| {
        let path = module.path.to_string_lossy();
        let version = path.rsplit_once("/libgpuarray.so.").map(|(_, version)| version);
        matches!(version.and_then(|version| version.split('.').next()), Some("2" | "3"))
    }) == Some(true);
    if is_known {
        KNOWN.insert(key, 1);
    } else {
        recorder::admit(UNSEEN);
    }
    is_known
}

fn on_new_buffer(call: Call<impl FnOnce() -> usize>, context: usize, bytes: u64) -> usize {
    let handle = forward_in_pool(call);
    // A pool on CUDA has started the recording by now. One on OpenCL must not start one.
    recorder::if_started(|recorder| {
        if handle != 0 {
            // SAFETY: in the known ABIs a handle points at a structure that starts with the device address.
            buffer_allocated(recorder, context, handle, unsafe { (handle as *const u64).read() }, bytes);
        } else if thread::current().segment_refused.get() {
            let known = BUFFERS.of(recorder).kinds_by_context.get(&context).map(|kind| *kind);
            recorder.pool_refused(known.unwrap_or_else(|| likely_kind(recorder)), Some(bytes));
        }
    });
    handle
}

fn buffer_allocated(recorder: &Recorder, context: usize, handle: usize, address: u64, bytes: u64) {
    let Some(kind) = recorder.kind_in_segment(Layer::Theano, address) else { return };
    let buffers = BUFFERS.of(recorder);
    buffers.kinds_by_context.insert(context, kind);
    // An empty buffer has the address of the next one.
    if bytes > 0 && !is_preallocating() {
        buffers.by_handle.insert(handle, Buffer { address, references: 1 });
        recorder.array_allocated(kind, address, bytes);
    }
}

/// `gpuarray.preallocate` works by making one huge array and dropping it, which is no use of memory.
fn is_preallocating() -> bool {
    python::interpreter().and_then(|python| python.frames().next()).is_some_and(|frame| {
        frame.function().units == b"init_dev" && {
            let mut buffer: python::object::TextBuffer = [0; _];
            frame.file().encode(&mut buffer).ends_with(b"gpuarray/__init__.py")
        }
    })
}

fn on_retain(call: Call<impl FnOnce() -> usize>, handle: usize) -> usize {
    recorder::if_started(|recorder| BUFFERS.of(recorder).by_handle.get_mut(&handle).map(|mut it| it.references += 1));
    call.forward()
}

/// Buffers around another library's memory are released too, though they were never allocated.
fn on_release(call: Call<impl FnOnce() -> usize>, handle: usize) -> usize {
    recorder::if_started(|recorder| {
        let last = BUFFERS.of(recorder).by_handle.remove_if_mut(&handle, |_, buffer| {
            buffer.references -= 1;
            buffer.references == 0
        });
        if let Some((_, buffer)) = last {
            recorder.array_freed(buffer.address);
        }
    });
    call.forward()
}

fn on_cnmem_init(call: Call<impl FnOnce() -> usize>) -> usize {
    let status = forward_in_pool(call);
    if status as i32 != CNMEM_SUCCESS && thread::current().segment_refused.get() {
        recorder::if_started(|recorder| recorder.pool_refused(likely_kind(recorder), None));
    }
    status
}

fn on_cnmem_malloc(call: Call<impl FnOnce() -> usize>, out: Out<u64>, bytes: u64) -> usize {
    let status = forward_in_pool(call);
    recorder::if_started(|recorder| match status as i32 {
        CNMEM_SUCCESS if bytes > 0 => match recorder.kind_in_segment(Layer::Theano, out.get()) {
            Some(kind) => _ = recorder.array_allocated(kind, out.get(), bytes),
            None => recorder.blind_spot("Some of CNMeM's arrays cannot be seen; their pool is counted as one block."),
        },
        CNMEM_OUT_OF_MEMORY => recorder.pool_refused(likely_kind(recorder), Some(bytes)),
        _ => {}
    });
    status
}

fn on_cnmem_free(call: Call<impl FnOnce() -> usize>, address: u64) -> usize {
    recorder::array_freed(address);
    call.forward()
}
