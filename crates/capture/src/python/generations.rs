//! Telling apart code objects that had the same address, since short-lived code lands on one again and again.
//!
//! Reading each frame's code object would be much of a tensor's cost, and before 3.12 nothing in it is unique. So the code
//! type's destructor is wrapped, to count frees by address.

use super::destructor::RealDestructor;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

const BUCKETS: usize = 1 << 16;

/// Each bucket's generation: odd while a recorded stack has code there, and even again once that code is freed.
static GENERATIONS: [AtomicU32; BUCKETS] = [const { AtomicU32::new(0) }; BUCKETS];
#[unsafe(link_section = "hot_statics")]
static EPOCH: AtomicU64 = AtomicU64::new(0);
static REAL_DESTRUCTOR: RealDestructor = RealDestructor::empty();

/// Addresses that share a bucket only cost each other a slower lookup.
fn generation_at(code: usize) -> &'static AtomicU32 {
    &GENERATIONS[code / 16 % BUCKETS]
}

/// A number that differs between code objects that had this address. From now on, freeing this one ends the [`epoch`].
pub fn watch(code: usize) -> u32 {
    generation_at(code).fetch_or(1, Ordering::Relaxed) | 1
}

/// While this stays the same, the address of a watched code object means the same code.
#[inline]
pub fn epoch() -> u64 {
    EPOCH.load(Ordering::Relaxed)
}

extern "C-unwind" fn destructor(code: usize) {
    let end_generation = |generation: u32| (generation % 2 == 1).then(|| generation.wrapping_add(1));
    // With several interpreters, two threads may be here; neither may free its code before the epoch has ended.
    if generation_at(code).load(Ordering::Acquire) % 2 == 1 {
        EPOCH.fetch_add(1, Ordering::AcqRel);
        let _ = generation_at(code).fetch_update(Ordering::AcqRel, Ordering::Acquire, end_generation);
        EPOCH.fetch_add(1, Ordering::AcqRel);
    }
    // SAFETY: this is its wrapper.
    unsafe { REAL_DESTRUCTOR.call(code) }
}

/// Wraps the code type's destructor. Threads may race to call this.
///
/// # Safety
/// `code_type` must be `PyCode_Type`, of a Python whose objects have a header of this size.
pub unsafe fn start_counting(code_type: usize, header_bytes: usize) {
    // SAFETY: as the caller promises, and that type is static.
    unsafe { REAL_DESTRUCTOR.wrap(code_type, header_bytes, destructor) }
}
