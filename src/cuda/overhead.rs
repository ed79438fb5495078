//! The calls in which the driver takes memory for itself. The recorder measures the card around them.

use super::Real;
use gpuleak_capture::driver::{self, OUT_OF_MEMORY, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::process;
use gpuleak_capture::recorder::{self, Before, Recorder};
use gpuleak_capture::sys::Memo;
use gpuleak_ledger::Owner;
use std::ffi::{CStr, c_char};
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Changes when handles may have been reused.
#[unsafe(link_section = "hot_statics")]
static UNLOADS: AtomicU64 = AtomicU64::new(0);
/// The kernels and other handles whose first use has been measured.
static MEASURED: Memo = Memo::new();

#[cold]
fn note_refused(call: &'static str) {
    recorder::if_started(|recorder| recorder.call_refused(call, driver::current_device()));
}

#[cold]
fn measure_before() -> Option<Before> {
    recorder::if_started(Recorder::measure_before)?
}

#[cold]
fn measure_after(call: &'static str, before: Before) {
    recorder::if_started(|recorder| recorder.measure_after(call, before));
}

/// Measures the card around a call if `is_wanted`. `call` is passed to no other function, so it can stay in registers.
#[inline(always)]
pub fn measure_if(is_wanted: bool, call: Call<impl Real>) -> Status {
    let (entry, before) = (call.entry, if is_wanted { measure_before() } else { None });
    let status = call.forward();
    if let Some(before) = before {
        measure_after(entry.name(), before);
    }
    if status == OUT_OF_MEMORY {
        note_refused(entry.name());
    }
    status
}

/// Measures the card around a call.
pub fn measure(call: Call<impl Real>) -> Status {
    measure_if(true, call)
}

/// Invalidates what is cached by handle, since the driver may now hand out any handle again.
pub fn forget_handles() {
    UNLOADS.fetch_add(1, Relaxed);
}

pub fn unload(call: Call<impl Real>, handle: u64) -> Status {
    forget_handles();
    destroy(call, handle)
}

#[cold]
fn note_first_use(hash: u64) -> bool {
    recorder::recording().inspect(|_| MEASURED.insert(hash, 1)).is_some()
}

/// A cache key for a handle in one kind of call. It changes whenever the driver may have reused the handle.
#[inline(always)]
pub fn key_of(call: &Call<impl Real>, handle: u64) -> u64 {
    let key = (handle, std::ptr::from_ref(call.entry) as usize, call.thread().context.get(), UNLOADS.load(Relaxed));
    foldhash::fast::FixedState::default().hash_one(key)
}

/// Measures a frequent call only the first time that it is made with `handle`.
#[inline(always)]
pub fn first_use(call: Call<impl Real>, handle: u64) -> Status {
    let key = key_of(&call, handle);
    measure_if(MEASURED.get(key).is_none() && note_first_use(key), call)
}

/// Measures a call that makes a stream, a module or an executable graph, and counts that.
pub fn create(call: Call<impl Real>, out: Out<u64>) -> Status {
    let (name, status) = (call.entry.name(), measure(call));
    if status == SUCCESS {
        recorder::if_started(|recorder| recorder.handle_created(name, out.get()));
    }
    status
}

pub fn destroy(call: Call<impl Real>, handle: u64) -> Status {
    recorder::if_started(|recorder| recorder.handle_destroyed(handle));
    measure(call)
}

/// Measures only the first lookup of a name, since some libraries look a kernel up again before every launch.
pub fn function_lookup(call: Call<impl Real>, module: u64, name: *const c_char) -> Status {
    // SAFETY: the driver is about to read it as a C string too.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    first_use(call, foldhash::fast::FixedState::default().hash_one((module, name)))
}

pub fn create_context(call: Call<impl Real>, device: i32, created: impl FnOnce(&Recorder, u8) -> Owner) -> Status {
    let (name, Ok(device)) = (call.entry.name(), u8::try_from(device)) else { return call.forward() };
    // The new context may reuse an ended one's handles before the thread that ended it has called `forget_handles`.
    forget_handles();
    // A call that is bound to fail, such as one before `cuInit`, is no use of CUDA.
    let before = driver::is_primary_context_active(device)
        .and_then(|_| process::starting(|recorder| recorder.measure_before_context(device))?);
    let status = call.forward();
    match status {
        SUCCESS => {
            process::starting(|recorder| recorder.measure_context(name, device, created(recorder, device), before))
        }
        OUT_OF_MEMORY => process::starting(|recorder| recorder.call_refused(name, Some(device))),
        _ => None,
    };
    status
}
