//! How the program started. It may change its folder and its title before it uses CUDA.

use crate::sys::lookup;
use gpuleak_linux::host;
use gpuleak_linux::proc::{self, Stat};
use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;

/// No more of a command line is recorded.
pub const COMMAND_BYTES: usize = 8192;

#[derive(Default)]
pub struct Origin {
    pub folder: PathBuf,
    pub unix_ms: u64,
    /// The process that loaded the library. A forked child has another id.
    pub pid: u32,
    /// The first arguments, each whole and ended by a zero.
    pub arguments: Vec<u8>,
}

static ORIGIN: OnceLock<Origin> = OnceLock::new();

fn with(arguments: Vec<u8>) -> Origin {
    let folder = std::env::current_dir().unwrap_or_default();
    let age_ms = lookup::is_loaded_late().then(|| Stat::read(proc::SELF.as_ref())?.age_ms()).flatten();
    Origin {
        folder,
        unix_ms: host::now_unix_ms().saturating_sub(age_ms.unwrap_or(0)),
        pid: std::process::id(),
        arguments,
    }
}

/// # Safety
/// `arguments` is the list that the loader gives a library's constructor.
pub unsafe fn note(arguments: *const *const c_char) {
    let mut bytes = Vec::new();
    // SAFETY: the list holds C strings and ends in null.
    for argument in (0..).map(|index| unsafe { *arguments.add(index) }).take_while(|it| !it.is_null()) {
        if bytes.len() > COMMAND_BYTES {
            break;
        }
        // SAFETY: as above.
        bytes.extend_from_slice(unsafe { CStr::from_ptr(argument) }.to_bytes_with_nul());
    }
    ORIGIN.get_or_init(|| with(bytes));
}

/// Another library's constructor may use CUDA before this library's has run.
pub fn get() -> &'static Origin {
    ORIGIN.get_or_init(|| with(std::fs::read("/proc/self/cmdline").unwrap_or_default()))
}
