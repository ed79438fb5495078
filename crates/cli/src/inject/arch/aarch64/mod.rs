//! aarch64. Its kernel forgets a system call before a tracer sees the thread, so the frame always does the restoring.

mod code;
pub mod frame;
pub mod thread;

use std::ffi::c_long;

/// The size of the code's mapping: the largest page size.
pub const CODE_BYTES: u64 = 64 << 10;
/// The signal return code, `mov x8, 139; svc 0`. `RESTORER_IN` has the name prefixes of the modules that contain it.
pub const RESTORER: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
pub const RESTORER_IN: &[&str] = &["[vdso]"];
pub const WAITS: &[c_long] = &[];
/// Neither `epoll_pwait` nor a wait that was interrupted before can be started again here.
pub const DELICATE_WAITS: &[c_long] = &[];
