//! Running a closure on another stack.

use std::ffi::c_int;

pub type Work<'a> = &'a mut dyn FnMut();

extern "C-unwind" fn enter(work: &mut Work) {
    work();
}

/// Runs `work` on this thread. Unwinders get back to the first stack through rbp.
///
/// # Safety
/// `top` must be the aligned end of a stack that nothing else uses.
#[unsafe(naked)]
#[allow(improper_ctypes_definitions)]
pub unsafe extern "C-unwind" fn call_on_stack(work: &mut Work, top: *mut u8) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp", ".cfi_def_cfa_offset 16", ".cfi_offset rbp, -16",
        "mov rbp, rsp", ".cfi_def_cfa_register rbp",
        "mov rsp, rsi",
        "call {}",
        "leave", ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        sym enter,
    )
}

/// Runs `work` in a new task, and returns what `clone` does. Before 2.25, glibc's wrapper overwrites the calling
/// thread's cached id.
///
/// # Safety
/// As for [`call_on_stack`], and the stack and `work` must outlive the task's use of our memory.
pub unsafe fn clone_on_stack(flags: c_int, work: &mut Work, top: *mut u8) -> i64 {
    let task;
    // SAFETY: the new task never leaves this block, and the caller vouches for what it uses.
    unsafe {
        std::arch::asm!(
            "syscall", "test rax, rax", "jnz 2f",
            "mov rdi, r12", "call {enter}",
            "xor edi, edi", "mov eax, {exit}", "syscall",
            "2:",
            enter = sym enter_task, exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone => task,
            in("rdi") i64::from(flags), in("rsi") top, in("r12") work,
            out("rcx") _, out("r11") _,
        );
    }
    task
}

/// Unlike [`enter`], this has no caller to unwind to.
extern "C" fn enter_task(work: &mut Work) {
    work();
}
