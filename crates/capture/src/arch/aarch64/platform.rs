//! What Linux and glibc fix for aarch64.

use std::ffi::CStr;
use std::mem::offset_of;

/// The width of an address, unless the program asks the kernel for a higher one.
pub const ADDRESS_BITS: u32 = 48;
pub const LARGEST_PAGE_BYTES: usize = 64 << 10;
/// The version of the symbols that every glibc has.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.17";
/// What a seccomp filter sees as the architecture of a call.
pub const AUDIT_ARCHITECTURE: u32 = 0xc000_00b7;
/// The registers that `setjmp` saves.
pub const JUMP_BUFFER_WORDS: usize = 22;

const fn saved(register: usize) -> usize {
    offset_of!(libc::ucontext_t, uc_mcontext.regs) + register * 8
}

/// Where a `ucontext_t` has the program counter, the stack pointer and the frame pointer.
pub const SAVED_REGISTERS: [usize; 3] =
    [offset_of!(libc::ucontext_t, uc_mcontext.pc), offset_of!(libc::ucontext_t, uc_mcontext.sp), saved(29)];
/// Where a `ucontext_t` has the link register.
pub const SAVED_LINK: usize = saved(30);
/// From the start of the kernel's frame around a handler to its `ucontext_t`.
pub const SIGNAL_CONTEXT_OFFSET: usize = size_of::<libc::siginfo_t>();
/// The code that a handler returns to: `mov x8, SYS_rt_sigreturn`, then `svc 0`.
pub const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];

/// Has a handler return to the system call that it follows.
pub fn repeat_system_call(context: &mut libc::ucontext_t) {
    context.uc_mcontext.pc -= 4;
}
