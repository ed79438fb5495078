//! Marks. `include/gpuleak.h` declares the call.

use gpuleak_capture::recorder;
use std::ffi::{CStr, c_char};

const MAX_NAME_BYTES: usize = 200;

#[unsafe(no_mangle)]
unsafe extern "C" fn gpuleak_set_mark(name: *const c_char) {
    // SAFETY: the header asks for a C string or null.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    recorder::mark(|| String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]).into_owned());
}
