//! Running a closure on another stack.

use std::ffi::c_int;

pub type Work<'a> = &'a mut dyn FnMut();

extern "C-unwind" fn enter(work: &mut Work) {
    work();
}

/// Runs `work` on this thread. Unwinders get back to the first stack through x29.
///
/// # Safety
/// `top` must be the aligned end of a stack that nothing else uses.
#[unsafe(naked)]
#[allow(improper_ctypes_definitions)]
pub unsafe extern "C-unwind" fn call_on_stack(work: &mut Work, top: *mut u8) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
        "mov x29, sp", ".cfi_def_cfa_register x29",
        "mov sp, x1",
        "bl {}",
        "mov sp, x29", ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], 16", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        sym enter,
    )
}

#[allow(improper_ctypes)]
unsafe extern "C" {
    /// glibc's `clone` under its internal name, since sanitizers hook the name without underscores.
    fn __clone(start: extern "C" fn(&mut Work) -> c_int, top: *mut u8, flags: c_int, work: &mut Work, ...) -> c_int;
}

/// Runs `work` in a new task, and returns its id or a negative number. glibc's wrapper has left the calling thread's
/// state alone since 2.25, which is older than any system that CUDA supports on Arm.
///
/// # Safety
/// As for [`call_on_stack`], and the stack and `work` must outlive the task's use of our memory.
pub unsafe fn clone_on_stack(flags: c_int, work: &mut Work, top: *mut u8) -> i64 {
    // SAFETY: the caller vouches for what the task uses, and `errno` is the calling thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        let task = __clone(enter_task, top, flags, work, 0usize, 0usize, 0usize);
        if task < 0 {
            *libc::__errno_location() = errno;
        }
        task.into()
    }
}

/// Unlike [`enter`], this has no caller to unwind to.
extern "C" fn enter_task(work: &mut Work) -> c_int {
    work();
    0
}
