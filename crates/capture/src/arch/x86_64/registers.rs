//! Single instructions that Rust has no name for.

use std::arch::asm;

/// The address of the calling thread's control block.
#[inline(always)]
pub fn control_block() -> usize {
    let address;
    // SAFETY: the block's first word is its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) address, options(nostack, readonly, preserves_flags)) };
    address
}

/// The caller's `rip`, `rsp` and `rbp`.
#[inline(always)]
pub fn program_counter_and_stack() -> (usize, usize, usize) {
    let (pc, sp, bp);
    // SAFETY: only reads registers. Naming the outputs keeps the compiler from using rbp as one of them.
    unsafe {
        asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") bp, options(nomem, preserves_flags));
    }
    (pc, sp, bp)
}

/// Return addresses are never signed here.
#[inline(always)]
pub fn without_signature(address: usize) -> usize {
    address
}

/// Raises SIGTRAP as a fault.
pub fn break_point() {
    // SAFETY: it touches no memory.
    unsafe { asm!("int3") };
}

/// Raises SIGSEGV as a fault with no address.
pub fn segmentation_fault() {
    // SAFETY: it touches no memory.
    unsafe { asm!("hlt") };
}
