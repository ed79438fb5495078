//! When the caching allocator grows. Each time that no cached block fits, it first looks up the callbacks that could
//! free one. From then until it hands out the tensor, whatever its thread takes from CUDA is a segment.

use super::{ALLOCATOR, is_in_allocator};
use crate::pools::needs::Need;
use gpuleak_capture::hook::Call;
use gpuleak_capture::process;
use gpuleak_recording::{Layer, Memory, Role};
use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

// One hook for each of libstdc++'s ABIs.
hooks! {
    linked;

    callbacks "_ZN3c1031FreeCudaMemoryCallbacksRegistryB5cxx11Ev"() => |call| on_cache_miss(call);
    callbacks_old_abi "_ZN3c1031FreeCudaMemoryCallbacksRegistryEv"() => |call| on_cache_miss(call);
}

pub(super) static NEED: Need = Need::new(
    &[ALLOCATOR],
    &[&callbacks::ENTRY, &callbacks_old_abi::ENTRY],
    "This PyTorch does not show when its pool grows, so a MemPool with its own allocator may count twice.",
);

thread_local! {
    static IS_GROWING: Cell<bool> = const { Cell::new(false) };
}

/// The number of threads that are growing the pool, plus [`HAS_OTHER_MEMORY`]. At 0, tensors take the fast path.
#[unsafe(link_section = "hot_statics")]
static REASONS_TO_LOOK: AtomicU32 = AtomicU32::new(0);
/// A `MemPool`'s allocator has given managed or pinned memory.
const HAS_OTHER_MEMORY: u32 = 1 << 31;

/// Whether the calling thread is growing the pool. An exception can leave this set until the thread's next tensor.
pub fn is_growing() -> bool {
    IS_GROWING.get()
}

/// Marks the thread as no longer growing the pool, and says whether it was.
pub(super) fn stop() -> bool {
    let was_growing = IS_GROWING.replace(false);
    if was_growing {
        REASONS_TO_LOOK.fetch_sub(1, Relaxed);
    }
    was_growing
}

fn on_cache_miss(call: Call<impl FnOnce() -> usize>) -> usize {
    // Other libraries call this function too, to register a callback, which is no cache miss.
    if is_in_allocator(call.caller) && !IS_GROWING.replace(true) {
        REASONS_TO_LOOK.fetch_add(1, Relaxed);
    }
    call.forward()
}

#[inline(always)]
pub(super) fn must_look_beneath() -> bool {
    REASONS_TO_LOOK.load(Relaxed) != 0
}

/// The kind of memory that a new tensor lies in. An allocator may have taken that from CUDA long before.
#[cold]
pub(super) fn look_beneath(address: u64, bytes: u64) -> Memory {
    let has_grown = stop();
    if !has_grown && REASONS_TO_LOOK.load(Relaxed) & HAS_OTHER_MEMORY == 0 {
        return Memory::Device;
    }
    let segment = process::starting(|recorder| {
        if has_grown
            && !recorder.adopt_segments(Layer::PyTorch, &(address..address + bytes), |_, _, _| {
                Some((Layer::PyTorch, Role::Segment))
            })
        {
            recorder.blind_spot(
                "Some tensors lie in memory that no CUDA call was seen to give. They count as on the card.",
            );
        }
        recorder.kind_in_segment(Layer::PyTorch, address)
    });
    let memory = segment.flatten().map_or(Memory::Device, |kind| kind.memory);
    if memory != Memory::Device {
        REASONS_TO_LOOK.fetch_or(HAS_OTHER_MEMORY, Relaxed);
    }
    memory
}
