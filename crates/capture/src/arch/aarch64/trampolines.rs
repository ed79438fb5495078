//! The bodies of naked functions, which leave no frame behind.

/// Calls `$route` with the first three integer arguments and the return address, then jumps to the function that it
/// returns. That function gets all the integer arguments, and sees the original caller.
#[macro_export]
macro_rules! jump_by {
    ($route:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -96]!", ".cfi_def_cfa_offset 96", ".cfi_offset x29, -96", ".cfi_offset x30, -88",
            "mov x29, sp",
            "stp x0, x1, [sp, 16]", "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]", "stp x6, x7, [sp, 64]",
            "str x8, [sp, 80]",
            "mov x3, x30",
            "bl {}",
            // Where branch targets are checked, a jump may enter a function only through x16 or x17.
            "mov x16, x0",
            "ldp x0, x1, [sp, 16]", "ldp x2, x3, [sp, 32]", "ldp x4, x5, [sp, 48]", "ldp x6, x7, [sp, 64]",
            "ldr x8, [sp, 80]",
            "ldp x29, x30, [sp], 96", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            sym $route,
        )
    };
}

/// Jumps to `$target`.
#[macro_export]
macro_rules! jump_to {
    ($target:path) => {
        std::arch::naked_asm!(".cfi_startproc", "b {}", ".cfi_endproc", sym $target)
    };
}

/// Jumps to `$target` with an `Origin` as its first float arguments, which leaves every other where it is.
#[macro_export]
macro_rules! jump_with_origin {
    ($target:path) => {
        std::arch::naked_asm!(".cfi_startproc", "fmov d0, x30", "fmov d1, x8", "b {}", ".cfi_endproc", sym $target)
    };
}

/// Defines the hidden symbol `$name`, where a program can start. It calls `$main` with `argc` and `argv`.
#[macro_export]
macro_rules! entry_point {
    ($name:literal, $main:path) => {
        std::arch::global_asm!(
            ".balign 4", concat!(".globl ", $name), concat!(".hidden ", $name), concat!($name, ":"),
            ".cfi_startproc", ".cfi_undefined x30",
            "mov x29, 0", "ldr x0, [sp]", "add x1, sp, 8",
            "bl {}",
            ".cfi_endproc",
            sym $main,
        );
    };
}
