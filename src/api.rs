//! What a program may call itself. `include/gpuleak.h` declares it.

use crate::recorder;
use std::ffi::{CStr, c_char};

const MAX_NAME_BYTES: usize = 200;

/// Before the first use of CUDA this starts the recording, so that a mark can name the empty beginning.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuleak_set_mark(name: *const c_char) {
    // SAFETY: the header asks for a C string or null.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    let name = &name[..name.len().min(MAX_NAME_BYTES)];
    recorder::starting(|recorder| recorder.mark(String::from_utf8_lossy(name).into_owned()));
}
