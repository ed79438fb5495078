//! What the runtime's hooks need beyond the driver's.

use gpuleak_capture::driver::{SUCCESS, Status};
use gpuleak_capture::sys::lookup::{self, Library};

/// `cudaExtent`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: u64,
    height: u64,
    depth: u64,
}

impl Extent {
    pub fn rows(self) -> u64 {
        self.height.saturating_mul(self.depth)
    }
}

/// The start of `cudaPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PitchedPointer {
    pub address: u64,
    pub pitch: u64,
}

/// The current device of the runtime that defines `function`. For when no driver answers.
pub fn current_device(function: usize) -> Option<u8> {
    let name = c"cudaGetDevice";
    let address = Library::holding(function).and_then(|runtime| runtime.symbol(name)).or_else(|| lookup::next(name))?;
    let mut device = 0;
    // SAFETY: that is its signature in every release.
    let status =
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut i32) -> Status>(address)(&mut device) };
    (status == SUCCESS).then(|| device.try_into().ok())?
}
