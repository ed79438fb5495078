//! The data that an errand's code works with. It lies right after the page of that code.

/// How long the injected thread keeps its reply readable. The number fits one aarch64 `mov` instruction.
pub const REPLY_STAYS_US: u32 = 1 << 20;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Fields {
    /// A random number that tells these pages from whatever is mapped there later.
    pub token: u64,
    /// The address of the reply, a C string. Zero until the errand is over.
    pub reply: u64,
    pub launch_error: u64,
    pub thread: u64,
    pub fork_patience_ms: u64,
    /// The strings, each by its distance from the start of these fields.
    pub path: u64,
    pub function: u64,
    pub argument: u64,
    pub bytes: u64,
    /// Null if the library is loaded already. Otherwise the pages stay mapped, since they hold the fork handler.
    pub register_atfork: u64,
    pub errno_location: u64,
    pub pthread_create: u64,
    pub pthread_self: u64,
    pub pthread_detach: u64,
    pub dlopen: u64,
    pub dlsym: u64,
    pub dlerror: u64,
    pub usleep: u64,
    pub munmap: u64,
}

/// Assembles an errand's code as constant bytes. It starts at label 2, and may name each field for its offset.
macro_rules! errand_code {
    ($($line:literal,)*) => {
        std::arch::global_asm!(
            ".pushsection .rodata.gpuleak_errand, \"a\"",
            ".balign 16",
            ".globl gpuleak_errand_start; .hidden gpuleak_errand_start; gpuleak_errand_start: 2:",
            $($line,)*
            ".globl gpuleak_errand_end; .hidden gpuleak_errand_end; gpuleak_errand_end:",
            ".popsection",
            reply = const std::mem::offset_of!($crate::inject::fields::Fields, reply),
            launch_error = const std::mem::offset_of!($crate::inject::fields::Fields, launch_error),
            thread = const std::mem::offset_of!($crate::inject::fields::Fields, thread),
            fork_patience_ms = const std::mem::offset_of!($crate::inject::fields::Fields, fork_patience_ms),
            path = const std::mem::offset_of!($crate::inject::fields::Fields, path),
            function = const std::mem::offset_of!($crate::inject::fields::Fields, function),
            argument = const std::mem::offset_of!($crate::inject::fields::Fields, argument),
            bytes = const std::mem::offset_of!($crate::inject::fields::Fields, bytes),
            register_atfork = const std::mem::offset_of!($crate::inject::fields::Fields, register_atfork),
            errno_location = const std::mem::offset_of!($crate::inject::fields::Fields, errno_location),
            pthread_create = const std::mem::offset_of!($crate::inject::fields::Fields, pthread_create),
            pthread_self = const std::mem::offset_of!($crate::inject::fields::Fields, pthread_self),
            pthread_detach = const std::mem::offset_of!($crate::inject::fields::Fields, pthread_detach),
            dlopen = const std::mem::offset_of!($crate::inject::fields::Fields, dlopen),
            dlsym = const std::mem::offset_of!($crate::inject::fields::Fields, dlsym),
            dlerror = const std::mem::offset_of!($crate::inject::fields::Fields, dlerror),
            usleep = const std::mem::offset_of!($crate::inject::fields::Fields, usleep),
            munmap = const std::mem::offset_of!($crate::inject::fields::Fields, munmap),
            flags = const libc::RTLD_NOW | libc::RTLD_GLOBAL,
            nanosleep = const libc::SYS_nanosleep,
            code_bytes = const super::CODE_BYTES,
            reply_stays_us = const $crate::inject::fields::REPLY_STAYS_US,
        );
    };
}
pub(super) use errand_code;
