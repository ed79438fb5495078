//! The `dlopen` and `dlmopen` hooks. They change nothing, and only note loads that get around the other hooks.
//!
//! glibc takes `RUNPATH`, `$ORIGIN` and the namespace from the return address, so both jump to the real function.

use super::loads;
use gpuleak_capture::jump_by;
use gpuleak_capture::process::bypass::Way;
use gpuleak_capture::sys::lookup::Next;
use std::ffi::{CStr, c_char, c_int, c_long, c_void};

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    jump_by!(route_dlopen)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlmopen(namespace: c_long, path: *const c_char, flags: c_int) -> *mut c_void {
    jump_by!(route_dlmopen)
}

unsafe extern "C" fn route_dlopen(path: *const c_char, flags: c_int, _: usize, caller: usize) -> usize {
    static DLOPEN: Next = Next::new(c"dlopen");
    // SAFETY: `path` is `dlopen`'s argument.
    unsafe { note(libc::LM_ID_BASE, path, flags, caller) };
    address_of(&DLOPEN)
}

unsafe extern "C" fn route_dlmopen(namespace: c_long, path: *const c_char, flags: c_int, caller: usize) -> usize {
    static DLMOPEN: Next = Next::new(c"dlmopen");
    // SAFETY: `path` is `dlmopen`'s argument.
    unsafe { note(namespace, path, flags, caller) };
    address_of(&DLMOPEN)
}

fn address_of(real: &Next) -> usize {
    extern "C" fn fail() -> *mut c_void {
        std::ptr::null_mut()
    }
    real.address().unwrap_or(fail as *const () as usize)
}

/// # Safety
/// `path` is null or a C string.
unsafe fn note(namespace: c_long, path: *const c_char, flags: c_int, caller: usize) {
    let way = match namespace {
        _ if path.is_null() || flags & libc::RTLD_NOLOAD != 0 => return,
        libc::LM_ID_BASE if flags & libc::RTLD_DEEPBIND == 0 => return,
        libc::LM_ID_BASE => Way::DeepBinding,
        _ => Way::Namespace,
    };
    // SAFETY: as the caller promises.
    loads::before_loading(unsafe { CStr::from_ptr(path) }, way, caller);
}
