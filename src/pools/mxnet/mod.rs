//! MXNet 1.5 to 1.9. Older wheels hide nearly every C++ name, but all hand out their storage manager and their engine
//! through two exported functions. Those two objects get a virtual table with our methods in it.

mod backlog;
mod engine;
mod storage;
mod task;
mod virtual_table;

use super::needs::{Callers, Need};
use gpuleak_capture::hook::Call;
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::lookup;
use std::ffi::c_int;
use std::ops::Range;
use virtual_table::Class;

/// As `MXGetVersion` counts: 10901 is 1.9.1.
const KNOWN_VERSIONS: Range<c_int> = 10500..11000;
const UNKNOWN: &str = "This MXNet is not a release from 1.5 to 1.9 as gpuleak knows them, so its arrays are not followed; \
    its memory is blamed on whatever grew its pool.";

hooks! {
    linked;

    get_storage "_ZN5mxnet7Storage3GetEv" () => |call| on_get(call, &storage::CLASS, storage::overrides);
    get_engine "_ZN5mxnet6Engine3GetEv" () => |call| on_get(call, &engine::CLASS, engine::overrides);
}

const LIBRARY: &str = "libmxnet";

static NEEDS: [Need; 2] = [
    Need::new(
        &[LIBRARY],
        &[&get_storage::ENTRY],
        "This MXNet's arrays cannot be seen; its memory is blamed on whatever grew its pool.",
    ),
    Need::new(
        &[LIBRARY],
        &[&get_engine::ENTRY],
        "This MXNet's engine cannot be followed, so most arrays have no line.",
    ),
];

/// `mxnet::Context`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Context {
    device_type: i32,
    device: i32,
}

impl Context {
    fn is_gpu(self) -> bool {
        self.device_type == 2
    }
}

#[inline]
fn on_get(call: Call<impl FnOnce() -> usize>, class: &Class, overrides: fn(&mut [usize])) -> usize {
    let getter = call.target;
    let object = call.forward();
    class.on_first_sight(object, || {
        // SAFETY: in a known release this is a live object with virtual methods, in the slots that `overrides` fills.
        if !(is_known_release(getter) && unsafe { class.adopt(object, overrides) }) {
            recorder::admit(UNKNOWN);
        }
    });
    object
}

#[cold]
fn is_known_release(address_in_library: usize) -> bool {
    let Some(get_version) = lookup::as_linked_from(address_in_library, c"MXGetVersion") else { return false };
    let mut version = 0;
    // SAFETY: this is its signature in every release of the C API.
    let status = unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_int) -> c_int>(get_version)(&raw mut version)
    };
    status == 0 && KNOWN_VERSIONS.contains(&version)
}

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    if callers.include(LIBRARY) {
        NEEDS.iter().for_each(|need| need.note_if_unmet(recorder));
    }
}
