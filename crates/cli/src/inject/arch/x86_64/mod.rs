//! x86-64.

mod code;
pub mod frame;
pub mod thread;

use libc::{SYS_epoll_pwait, SYS_epoll_wait, SYS_pause, SYS_poll, SYS_restart_syscall, SYS_select};
use std::ffi::c_long;

/// The size of the code's mapping: one page.
pub const CODE_BYTES: u64 = 4096;
/// The signal return code, `mov $15, %rax; syscall`. `RESTORER_IN` has name prefixes of the modules that have it.
pub const RESTORER: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
pub const RESTORER_IN: &[&str] = &["libc.so.", "libc-2."];
/// The system calls that only wait, and that not every architecture has.
pub const WAITS: &[c_long] = &[SYS_poll, SYS_select, SYS_pause];
/// Waits that fail with `EINTR` if gpuleak is killed while it holds the thread. `epoll` also restarts its timeout.
pub const DELICATE_WAITS: &[c_long] = &[SYS_epoll_wait, SYS_epoll_pwait, SYS_restart_syscall];
