//! Ending the process without exit handlers.

use gpuleak_capture::process::end::by_exit;
use gpuleak_capture::sys::lookup::Next;
use std::ffi::c_int;

type Exit = unsafe extern "C" fn(c_int) -> !;

pub static EXIT: Next = Next::new(c"_exit");

/// `multiprocessing` workers end this way, without exit handlers.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    by_exit(status);
    // SAFETY: that is its signature.
    unsafe {
        if let Some(real) = EXIT.get::<Exit>() {
            real(status);
        }
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
