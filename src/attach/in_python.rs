//! The part of attaching that takes the GIL: pointers in Python's objects, and the frameworks' lists of their memory.

use super::calls;
use crate::pools;
use gpuleak_capture::holders::{self, Tracked};
use gpuleak_capture::python;
use gpuleak_capture::python::api::Gil;
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::rebind;
use std::sync::atomic::AtomicUsize;

/// Listing all objects takes a while, and a program of PyTorch's alone needs none of them.
fn tracked(gil: Gil) -> Option<Tracked> {
    let [has_pytorch, has_cupy, has_numba] =
        [c"torch", c"cupy", c"numba.cuda"].map(|it| gil.loaded_module(it).is_some());
    (has_cupy || has_numba || !has_pytorch).then(|| Tracked::now(gil))?
}

/// Numba's older releases call the driver through ctypes, whose functions have their addresses on the heap.
fn bind_ctypes(tracked: &Tracked) -> Option<()> {
    /// A ctypes function starts with the address of its buffer, which lies this near unless it is another object's.
    const OWN_BUFFER_WITHIN: usize = 128;
    let (python, fetchable) = (python::interpreter()?, calls::fetchable()?);
    for function in tracked.instances_of(&["_ctypes.CFuncPtr", "_ctypes.PyCFuncPtr"]) {
        // SAFETY: every object of ctypes has that field, and a function's own buffer is one aligned word.
        unsafe {
            let buffer = python.first_fields(function.raw() as usize)[0] as usize;
            if buffer.wrapping_sub(function.raw() as usize) < OWN_BUFFER_WITHIN {
                rebind::one_by_value(AtomicUsize::from_ptr(buffer as *mut usize), |real| fetchable.wrap(real));
            }
        }
    }
    Some(())
}

fn bind_with(gil: Gil, tracked: Option<&Tracked>) {
    pools::bind_in_python(gil);
    tracked.and_then(bind_ctypes);
}

/// Binds the pointers in Python's objects, for a process that has not used CUDA yet and so takes no census.
pub fn bind(gil: Gil) {
    recorder::guarded(|| python::find().map(|()| bind_with(gil, tracked(gil).as_ref())));
}

/// The census's [`holders::ListOlder`].
pub fn list_older(recorder: &Recorder, gil: Gil) -> bool {
    let (tracked, is_first) = (tracked(gil), !recorder.is_older_listed());
    bind_with(gil, tracked.as_ref());
    pools::list_older(recorder, gil, tracked.as_ref());
    // Numba has no pool, so each of its arrays is a CUDA block, or lies in another framework's.
    let arrays = tracked.iter().flat_map(|tracked| tracked.instances_of(&["DeviceNDArrayBase"]));
    arrays.filter_map(|array| holders::numba_address(gil, &array)).for_each(|address| recorder.adopt_block(address));
    recorder.note_older_listed();
    // A thread may have given up the GIL inside an allocation that began without hooks. Only a second list has its array.
    is_first && tracked.is_some()
}
