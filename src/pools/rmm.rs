//! RMM, the allocator of cuDF, cuML and the rest of RAPIDS. Whatever resource is set, their data lies in `device_buffer`s.

use super::needs::{Callers, Need};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::sys::{lookup, modules};
use gpuleak_capture::{driver, messages, process};
use gpuleak_recording::{Layer, Memory, Role, SiteKind};
use std::cell::Cell;
use std::ffi::{CStr, c_char};

/// From 26.8 on, each release has a namespace of its own, and so its own rows.
macro_rules! releases {
    ($($release:ident $namespace:literal),*) => {
        $(mod $release {
            use super::*;
            hooks! {
                linked;

                allocate(concat!($namespace, "13device_buffer14allocate_asyncEm")) as (buffer: Out<u64>, bytes: u64)
                    => |call| on_allocate(call, buffer, bytes);
                deallocate(concat!($namespace, "13device_buffer16deallocate_asyncEv")) as (buffer: Out<u64>)
                    => |call| on_deallocate(call, buffer);
                error(concat!($namespace, "13out_of_memoryC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"))
                    as (this: usize, message: Out<usize>) => |call| on_error(call, message);
            }
            pub const ALLOCATE: &gpuleak_capture::hook::Entry = &allocate::ENTRY;
        })*

        static BUFFERS: Need = Need::new(&[LIBRARY], &[$($release::ALLOCATE),*], UNSEEN);
    };
}

releases!(
    from_25_8 "_ZN3rmm",
    v26_8 "_ZN3rmm9_RMM_26_8",
    v26_10 "_ZN3rmm10_RMM_26_10",
    v26_12 "_ZN3rmm10_RMM_26_12",
    v27_2 "_ZN3rmm9_RMM_27_2",
    v27_4 "_ZN3rmm9_RMM_27_4"
);

const LIBRARY: &str = "librmm";
const UNSEEN: &str = "This RMM's buffers cannot be seen; its memory is blamed on the lines that grew its pool.";
/// Parts of the names of the functions that take memory for a pool, also outside any buffer.
const POOLS: [&str; 5] = [
    "pool_memory_resource",
    "fixed_size_memory_resource",
    "global_arena",
    "cuda_async_memory_resourceC",
    "cuda_async_memory_resource_implC",
];
/// A pool also throws and catches errors while it tries smaller segments. Only its final error has these words.
const REFUSALS: [&str; 3] = ["Maximum pool size exceeded", "Maximum allocation size exceeded", "Exceeded memory limit"];

thread_local! {
    /// Whether an `out_of_memory` has been made since this thread began to allocate a buffer.
    static HAS_RUN_OUT: Cell<bool> = const { Cell::new(false) };
}

fn is_loaded(name: &str) -> bool {
    modules::find_map(|module| module.path_contains(name).then_some(())).is_some()
}

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    if is_among(callers) && !are_buffers_seen() {
        recorder.blind_spot(UNSEEN);
    }
    if callers.include("libtorch") && is_loaded("/rmm/librmm/_torch_allocator") {
        recorder
            .blind_spot("Tensors that PyTorch takes from an RMM pool are no buffers, and count as that pool's cache.");
    }
}

fn is_among(callers: &Callers) -> bool {
    callers.iter().any(|caller| caller.is_named(LIBRARY) || caller.path.contains("/rmm/"))
}

fn are_buffers_seen() -> bool {
    is_loaded(LIBRARY) && BUFFERS.is_met()
}

pub fn claim(callers: &Callers, stack: &[usize]) -> Option<(Layer, Role)> {
    let is_pool = |name: &str| name.contains("3rmm") && POOLS.iter().any(|pool| name.contains(pool));
    // Naming an address searches all of a library's symbols, so only the innermost frames are asked about.
    const FRAMES: usize = 24;
    let is_in_pool = |&address: &usize| lookup::exported_name_at(address).is_some_and(|name| is_pool(&name));
    (is_among(callers) && are_buffers_seen() && stack.iter().take(FRAMES).any(is_in_pool))
        .then_some((Layer::Rmm, Role::Segment))
}

fn refused(bytes: Option<u64>) {
    let kind = || SiteKind::new(Layer::Rmm, Memory::Device, driver::current_device());
    process::starting(|recorder| recorder.pool_refused(kind(), bytes));
}

/// A request for so many bytes, which is dropped only by an exception.
struct Request(u64);

impl Drop for Request {
    fn drop(&mut self) {
        if HAS_RUN_OUT.get() || thread::current().segment_refused.get() {
            refused(Some(self.0));
        }
    }
}

/// A buffer starts with the address of its data. Without a pool, each buffer has a segment to itself.
fn on_allocate(call: Call<impl FnOnce() -> usize>, buffer: Out<u64>, bytes: u64) -> usize {
    let (thread, request) = (thread::current(), Request(bytes));
    thread.segment_refused.set(false);
    HAS_RUN_OUT.set(false);
    let result = {
        let _in_pool = Scoped::set(&thread.in_pool, Some(Layer::Rmm));
        call.forward()
    };
    std::mem::forget(request);
    if bytes > 0 {
        recorder::if_started(|recorder| allocated(recorder, buffer.get(), bytes));
    }
    result
}

fn allocated(recorder: &Recorder, address: u64, bytes: u64) {
    let (data, kind) = (address..address.saturating_add(bytes), || recorder.kind_in_segment(Layer::Rmm, address));
    if kind().is_none() && !recorder.adopt_segments(Layer::Rmm, &data, |_, _, _| Some((Layer::Rmm, Role::Segment))) {
        recorder
            .blind_spot("Some of RMM's buffers lie in memory that no CUDA call was seen to give, and are left out.");
    }
    // A buffer in another framework's pool has been counted there.
    kind().map(|kind| recorder.array_allocated(kind, address, bytes));
}

fn on_deallocate(call: Call<impl FnOnce() -> usize>, buffer: Out<u64>) -> usize {
    recorder::if_started(|recorder| recorder.array_freed_by(Layer::Rmm, buffer.get()));
    call.forward()
}

/// Algorithms take their scratch space from the resource itself, so such a request shows only in its error.
fn on_error(call: Call<impl FnOnce() -> usize>, message: Out<usize>) -> usize {
    HAS_RUN_OUT.set(true);
    if thread::current().in_pool.get() != Some(Layer::Rmm) {
        // SAFETY: a string starts with the address of its text, which ends in a zero.
        let message = unsafe { CStr::from_ptr(message.get() as *const c_char) }.to_string_lossy();
        if REFUSALS.iter().any(|words| message.contains(words)) {
            refused(messages::size_after(&message, "failed to allocate "));
        }
    }
    call.forward()
}
