//! Single instructions that Rust has no name for.

use std::arch::asm;

/// The address of the calling thread's control block.
#[inline(always)]
pub fn control_block() -> usize {
    let address;
    // SAFETY: only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) address, options(nostack, nomem, preserves_flags)) };
    address
}

/// The caller's `pc`, `sp` and `x29`.
#[inline(always)]
pub fn program_counter_and_stack() -> (usize, usize, usize) {
    let (pc, sp, fp);
    // SAFETY: only reads registers. Claiming the link register makes the compiler save it on the stack before this.
    unsafe {
        asm!("adr {}, .", "mov {}, sp", "mov {}, x29", out(reg) pc, out(reg) sp, out(reg) fp, out("x30") _, options(nomem, preserves_flags));
    }
    (pc, sp, fp)
}

/// A return address without the signature that pointer authentication puts in its upper bits.
#[inline(always)]
pub fn without_signature(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which changes only the link register, and nothing on a processor that cannot sign.
    unsafe { asm!("hint 7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// Raises SIGTRAP as a fault.
pub fn break_point() {
    // SAFETY: it touches no memory.
    unsafe { asm!("brk 0") };
}

/// Raises SIGSEGV as a fault.
pub fn segmentation_fault() {
    // SAFETY: it only tries to read, in the kernel's half of the addresses.
    unsafe { asm!("ldrb wzr, [{}]", in(reg) usize::MAX) };
}
