//! Telling apart code objects that had the same address, on Pythons before 3.12, which do not number them.
//!
//! Short-lived code lands on one address again and again. Hashing each frame's content instead costs several times as
//! much as all the rest of recording a tensor. So the code type's destructor is wrapped, to count frees by address.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

const BUCKETS: usize = 1 << 14;
const DESTRUCTOR_IN_TYPE: usize = 48;

static FREES: [AtomicU32; BUCKETS] = [const { AtomicU32::new(0) }; BUCKETS];
static REAL_DESTRUCTOR: AtomicUsize = AtomicUsize::new(0);

/// Addresses that share a bucket only cost each other a slower lookup.
#[inline]
fn frees_at(code: usize) -> &'static AtomicU32 {
    &FREES[code / 16 % BUCKETS]
}

/// Differs between any two code objects that had this address.
#[inline]
pub fn of(code: usize) -> u32 {
    frees_at(code).load(Ordering::Relaxed)
}

extern "C-unwind" fn destructor(code: usize) {
    frees_at(code).fetch_add(1, Ordering::Relaxed);
    // SAFETY: it was the type's destructor, and was stored before this took its place.
    unsafe { std::mem::transmute::<usize, extern "C-unwind" fn(usize)>(REAL_DESTRUCTOR.load(Ordering::Acquire))(code) }
}

/// Threads may race to call this.
///
/// # Safety
/// `code_type` must be `PyCode_Type`, of a Python whose objects have the plain header.
pub unsafe fn start_counting(code_type: usize) {
    // SAFETY: the type is static and writable, and a reader sees either destructor.
    let slot = unsafe { AtomicUsize::from_ptr((code_type + DESTRUCTOR_IN_TYPE) as *mut usize) };
    let real = slot.load(Ordering::Acquire);
    let _ = REAL_DESTRUCTOR.compare_exchange(0, real, Ordering::AcqRel, Ordering::Acquire);
    slot.store(destructor as *const () as usize, Ordering::Release);
}
