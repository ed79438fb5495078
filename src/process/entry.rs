//! Where the library starts when it is run as the reporter. Its constructors have not run, and `std::env::args` is
//! empty.

use super::{signal_set, signals};
use gpuleak_report::{Delivery, Occasion};
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// It may outlive the program, but not for ever.
const LIFETIME_S: u32 = 300;

std::arch::global_asm!(
    ".globl gpuleak_reporter_entry",
    ".hidden gpuleak_reporter_entry",
    "gpuleak_reporter_entry:",
    ".cfi_startproc",
    ".cfi_undefined rip",
    "mov rdi, [rsp]",
    "lea rsi, [rsp + 8]",
    "and rsp, -16",
    "call {}",
    ".cfi_endproc",
    sym main,
);

unsafe extern "C" fn main(count: usize, arguments: *const *const c_char) -> ! {
    // SAFETY: the entry stack holds `count` C strings.
    let arguments: Vec<_> = unsafe { (1..count).map(|index| CStr::from_ptr(*arguments.add(index))).collect() };
    // All other signals stay blocked, so the Ctrl-C that ends the program does not end its report.
    signals::set_handler(libc::SIGALRM, libc::SIG_DFL);
    // SAFETY: the set is valid.
    unsafe {
        libc::sigprocmask(libc::SIG_UNBLOCK, &signal_set(&[libc::SIGALRM]), std::ptr::null_mut());
        libc::alarm(LIFETIME_S);
    }
    let status = match (arguments.first(), arguments.get(1).and_then(|name| Occasion::named(name))) {
        (Some(recording), Some(occasion)) => {
            let recording = Path::new(OsStr::from_bytes(recording.to_bytes()));
            let delivery = arguments.get(2).map(|text| Delivery::decode(text.to_bytes())).unwrap_or_default();
            let found = std::panic::catch_unwind(|| gpuleak_report::announce(recording, occasion, &delivery));
            found.map_or(2, |found| if found { super::reporter::FOUND_STATUS } else { 0 })
        }
        _ => {
            super::stderr::say("this is a library. Run your program with: LD_PRELOAD=/path/to/libgpuleak.so PROGRAM");
            2
        }
    };
    // SAFETY: nothing is left to flush.
    unsafe { libc::_exit(status) }
}
