//! Defaults that keep the sanitizers from failing a program because gpuleak is in it. The user's options still apply.

use gpuleak_capture::sys::lookup::Next;
use std::ffi::{CStr, c_char};

/// AddressSanitizer refuses to start unless it is the first library, lest an earlier one replace `malloc`. A preloaded
/// gpuleak comes before it, but replaces no allocator.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    joined(c"verify_asan_link_order=0:", &Next::new(c"__asan_default_options"))
}

/// ThreadSanitizer sees gpuleak's calls to `malloc` and `memcpy`, but not the atomics that order them.
#[unsafe(no_mangle)]
extern "C" fn __tsan_default_suppressions() -> *const c_char {
    joined(c"race:libgpuleak*.so\n", &Next::new(c"__tsan_default_suppressions"))
}

/// `ours`, then the text of the definition that ours hides. Runs while a sanitizer starts, before there is a heap.
fn joined(ours: &'static CStr, hidden: &Next) -> *const c_char {
    // SAFETY: that is its signature, and it returns null or a C string. The pages are fresh, zeroed and long enough.
    unsafe {
        let theirs = hidden.get::<unsafe extern "C" fn() -> *const c_char>().map(|text| text());
        let theirs = theirs.filter(|text| !text.is_null()).map_or(c"", |text| CStr::from_ptr(text));
        let bytes = ours.count_bytes() + theirs.count_bytes() + 1;
        let Some(both) = gpuleak_capture::sys::map_anonymous(bytes) else { return ours.as_ptr() };
        for (index, &byte) in ours.to_bytes().iter().chain(theirs.to_bytes()).enumerate() {
            // Volatile, or this becomes a call to the sanitizer's `memcpy`.
            both.add(index).write_volatile(byte);
        }
        both.cast()
    }
}
