//! The bodies of naked functions, which leave no frame behind.

/// Calls `$route` with the first three integer arguments and the return address, then jumps to the function that it
/// returns. That function gets all the integer arguments, and sees the original caller.
#[macro_export]
macro_rules! jump_by {
    ($route:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 56", ".cfi_adjust_cfa_offset 56",
            "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
            "mov rcx, [rsp + 56]",
            "call {}",
            "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
            "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
            "add rsp, 56", ".cfi_adjust_cfa_offset -56",
            "jmp rax",
            ".cfi_endproc",
            sym $route,
        )
    };
}

/// Jumps to `$target`.
#[macro_export]
macro_rules! jump_to {
    ($target:path) => {
        std::arch::naked_asm!(".cfi_startproc", "jmp {}", ".cfi_endproc", sym $target)
    };
}

/// Jumps to `$target` with an `Origin` as its first float argument, which leaves every other where it is.
#[macro_export]
macro_rules! jump_with_origin {
    ($target:path) => {
        std::arch::naked_asm!(".cfi_startproc", "movq xmm0, [rsp]", "jmp {}", ".cfi_endproc", sym $target)
    };
}

/// Defines the hidden symbol `$name`, where a program can start. It calls `$main` with `argc` and `argv`.
#[macro_export]
macro_rules! entry_point {
    ($name:literal, $main:path) => {
        std::arch::global_asm!(
            concat!(".globl ", $name), concat!(".hidden ", $name), concat!($name, ":"),
            ".cfi_startproc", ".cfi_undefined rip",
            "mov rdi, [rsp]", "lea rsi, [rsp + 8]", "and rsp, -16",
            "call {}",
            ".cfi_endproc",
            sym $main,
        );
    };
}
