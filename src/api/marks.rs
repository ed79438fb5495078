//! Marks. `include/gpuleak.h` declares the call.

use crate::recorder::{self, Recorder};
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

const MAX_NAME_BYTES: usize = 200;
const MAX_EARLY_MARKS: usize = 8;

/// Marks from before the first use of CUDA, which must not start a recording. Never waited for, because of `fork`.
static EARLY_MARKS: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn gpuleak_set_mark(name: *const c_char) {
    // SAFETY: the header asks for a C string or null.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    let name = || String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]).into_owned();
    if recorder::if_started(|recorder| recorder.mark(name())).is_none()
        && let Ok(mut early) = EARLY_MARKS.try_lock()
        && early.len() < MAX_EARLY_MARKS
    {
        early.push(name());
    }
}

/// Stores them at the start of the recording, when nothing is held yet.
pub fn store_early_marks(recorder: &Recorder) {
    let early = EARLY_MARKS.try_lock().map(|mut early| std::mem::take(&mut *early));
    early.into_iter().flatten().for_each(|name| recorder.mark(name));
}
