//! AddressSanitizer refuses to start unless it is the first library, lest an earlier one replace `malloc`. A preloaded
//! gpuleak comes before it, but replaces no allocator, so it turns that check off. `ASAN_OPTIONS` still overrides this.

use super::lookup::Next;
use std::ffi::{CStr, c_char};

const OPTION: &CStr = c"verify_asan_link_order=0:";

/// Runs while the sanitizer starts, before there is a heap.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    static HIDDEN: Next = Next::new(c"__asan_default_options");
    // SAFETY: that is its signature, and it returns null or a C string. The pages are fresh, zeroed and long enough.
    unsafe {
        let theirs = HIDDEN.get::<unsafe extern "C" fn() -> *const c_char>().map(|options| options());
        let theirs = theirs.filter(|text| !text.is_null()).map_or(c"", |text| CStr::from_ptr(text));
        let (ours, theirs) = (OPTION.to_bytes(), theirs.to_bytes());
        let Some(both) = crate::process::map_anonymous(ours.len() + theirs.len() + 1) else { return OPTION.as_ptr() };
        for (index, &byte) in ours.iter().chain(theirs).enumerate() {
            // Volatile, or this becomes a call to the sanitizer's `memcpy`.
            both.add(index).write_volatile(byte);
        }
        both.cast()
    }
}
