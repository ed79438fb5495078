//! The C library's ways to change a thread's signal mask. Each hook tells [`bus_errors`], and jumps to the real
//! function, which so sees its true caller.

use gpuleak_capture::jump_by;
use gpuleak_capture::sys::bus_errors::{self, BIT};
use gpuleak_capture::sys::lookup::Next;
use std::ffi::c_int;

/// The start of glibc's `struct __jmp_buf_tag`.
#[repr(C)]
struct JumpBuffer {
    registers: [u64; gpuleak_capture::arch::JUMP_BUFFER_WORDS],
    is_mask_saved: c_int,
    mask: u64,
}

/// # Safety
/// `set` is null or a signal set. The real function reads it too.
unsafe fn note_change(how: c_int, set: *const u64) {
    // SAFETY: as the caller promises.
    match (how, unsafe { set.as_ref() }.map(|set| set & BIT != 0)) {
        (libc::SIG_BLOCK | libc::SIG_SETMASK, Some(true)) => bus_errors::note_blocked(),
        (libc::SIG_UNBLOCK, Some(true)) | (libc::SIG_SETMASK, Some(false)) => bus_errors::note_unblocked(),
        _ => {}
    }
}

/// # Safety
/// `buffer` was filled by `setjmp`.
unsafe fn note_jump(buffer: *const JumpBuffer) {
    // SAFETY: as the caller promises. A buffer without a mask may end before it.
    unsafe {
        if (*buffer).is_mask_saved != 0 {
            note_change(libc::SIG_SETMASK, &raw const (*buffer).mask);
        }
    }
}

/// # Safety
/// `context` is null or was filled by `getcontext`.
unsafe fn note_switch(context: *const libc::ucontext_t) {
    if !context.is_null() {
        // SAFETY: as the caller promises.
        unsafe { note_change(libc::SIG_SETMASK, (&raw const (*context).uc_sigmask).cast()) };
    }
}

extern "C" fn missing() -> c_int {
    -1
}

macro_rules! mask_hooks {
    ($($name:ident $real:ident $symbol:literal ($($argument:ident: $type:ty),*) => $note:expr;)*) => {
        pub fn look_up_real_functions() {
            $($real.address();)*
        }
        $(
            static $real: Next = Next::new($symbol);

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                #[allow(unused_unsafe)]
                unsafe extern "C" fn route($($argument: $type),*) -> usize {
                    // SAFETY: these are the real function's arguments.
                    unsafe { $note };
                    $real.address().unwrap_or(missing as *const () as usize)
                }
                jump_by!(route)
            }
        )*
    };
}

mask_hooks! {
    sigprocmask SIGPROCMASK c"sigprocmask" (how: c_int, set: *const u64) => note_change(how, set);
    pthread_sigmask PTHREAD_SIGMASK c"pthread_sigmask" (how: c_int, set: *const u64) => note_change(how, set);
    sigblock SIGBLOCK c"sigblock" (mask: u32) => note_change(libc::SIG_BLOCK, &u64::from(mask));
    sigsetmask SIGSETMASK c"sigsetmask" (mask: u32) => note_change(libc::SIG_SETMASK, &u64::from(mask));
    sighold SIGHOLD c"sighold" (signal: c_int) => (signal == libc::SIGBUS).then(bus_errors::note_blocked);
    // The mask of `sigsuspend` lasts only while handlers run, so it can only add to what may be blocked.
    sigsuspend SIGSUSPEND c"sigsuspend" (set: *const u64) => note_change(libc::SIG_BLOCK, set);
    siglongjmp SIGLONGJMP c"siglongjmp" (buffer: *const JumpBuffer) => note_jump(buffer);
    longjmp LONGJMP c"longjmp" (buffer: *const JumpBuffer) => note_jump(buffer);
    // What `longjmp` and `siglongjmp` compile to with `_FORTIFY_SOURCE`.
    __longjmp_chk CHECKED_LONGJMP c"__longjmp_chk" (buffer: *const JumpBuffer) => note_jump(buffer);
    setcontext SETCONTEXT c"setcontext" (next: *const libc::ucontext_t) => note_switch(next);
    swapcontext SWAPCONTEXT c"swapcontext" (_saved: usize, next: *const libc::ucontext_t) => note_switch(next);
}
