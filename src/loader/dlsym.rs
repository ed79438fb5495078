//! The `dlsym` hook. Static CUDA runtimes, CuPy, JAX and Numba reach the driver only this way.

use super::loads;
use gpuleak_capture::hook::Entry;
use gpuleak_capture::jump_by;
use gpuleak_capture::process::bypass;
use gpuleak_capture::sys::lookup::{self, Dlsym};
use gpuleak_capture::sys::modules;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

/// glibc reads the return address to give `RTLD_NEXT` and `RTLD_DEFAULT` their meaning. So this jumps to the function
/// that [`route`] picks, and never calls it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    jump_by!(route)
}

/// How a hooked name's real function is wrapped.
enum Hook {
    Cuda(&'static Entry),
    Plugin(fn(usize) -> usize),
}

/// # Safety
/// `name` is null or a C string.
unsafe fn hook_named(name: *const c_char) -> Option<Hook> {
    // SAFETY: as the caller promises.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    let cuda = crate::cuda::entries().find(|entry| entry.symbol == name).map(Hook::Cuda);
    cuda.or_else(|| {
        crate::pools::plugin_wrapper(name).or_else(|| crate::cuda::unknown_use_wrapper(name)).map(Hook::Plugin)
    })
}

/// Picks what `dlsym` jumps to. Allocators call `dlsym` as they start, so unhooked names use no heap or thread-local.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char, _: usize, caller: usize) -> Dlsym {
    bypass::WAS_DLSYM_CALLED.store(true, Relaxed);
    loads::check_if_due();
    crate::attach::bind_new_modules();
    let on_a_library = handle != libc::RTLD_DEFAULT && handle != libc::RTLD_NEXT;
    // On WSL2 the driver is a thin loader that fills its own table this way.
    let from_the_driver = || modules::with_module_at(caller, |module| module.is_named("libcuda.so")) == Some(true);
    // SAFETY: `name` is `dlsym`'s argument.
    if on_a_library && unsafe { hook_named(name) }.is_some() && !from_the_driver() {
        look_up_and_wrap
    } else {
        lookup::next_dlsym()
    }
}

unsafe extern "C" fn look_up_and_wrap(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are `dlsym`'s arguments.
    let (target, hook) = unsafe { (lookup::next_dlsym()(handle, name), hook_named(name)) };
    let _errno = gpuleak_capture::sys::SavedErrno::new();
    match hook.filter(|_| !target.is_null()) {
        Some(Hook::Cuda(entry)) => entry.wrap(target as usize) as *mut c_void,
        Some(Hook::Plugin(wrap)) => wrap(target as usize) as *mut c_void,
        None => target,
    }
}

/// Another library may be loaded at the same address next, so what is known by address must be forgotten.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    loads::check();
    // SAFETY: this is `dlclose`'s argument.
    let result = unsafe { lookup::close(handle) };
    modules::count_unloads();
    result
}
