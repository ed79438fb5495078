//! Hooks that leave no frame behind.

/// The body of a naked function of up to three integer arguments. It calls `$route` with those and its own return
/// address, then jumps to the function that `$route` returns, which therefore sees the original caller.
macro_rules! jump_by {
    ($route:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov rcx, [rsp]",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi",
            "mov [rsp + 8], rsi",
            "mov [rsp + 16], rdx",
            "call {}",
            "mov rdi, [rsp]",
            "mov rsi, [rsp + 8]",
            "mov rdx, [rsp + 16]",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "jmp rax",
            ".cfi_endproc",
            sym $route,
        )
    };
}

pub(crate) use jump_by;
