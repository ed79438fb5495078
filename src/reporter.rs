//! Where the library starts when it is run as the reporter. Its constructors have not run, and `std::env::args` is
//! empty.

use gpuleak_capture::process::reporter::{FOUND_STATUS, LIFETIME};
use gpuleak_capture::process::stderr;
use gpuleak_capture::sys::{change_mask, signal_action, signal_set};
use gpuleak_recording::request::{Delivery, Occasion};
use std::ffi::{CStr, OsStr, c_char};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

fn end_after(time: Duration) {
    // SAFETY: takes no pointers.
    unsafe { libc::alarm(time.as_secs() as u32) };
}

/// Prints in one write if there is room, so that several processes' reports do not interleave. If nobody reads stderr,
/// the alarm ends the reporter, whose files are in place by then.
fn print(mut text: &[u8]) {
    end_after(stderr::PATIENCE);
    while !text.is_empty() {
        // The program may have made its stderr non-blocking.
        stderr::has_room(libc::STDERR_FILENO, stderr::PATIENCE);
        match io::stderr().write(text) {
            Ok(written) => text = &text[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return,
        }
    }
}

/// # Safety
/// These are `argc` and `argv`.
pub unsafe extern "C" fn main(count: usize, arguments: *const *const c_char) -> ! {
    // SAFETY: the entry stack holds `count` C strings.
    let arguments: Vec<_> = unsafe { (1..count).map(|index| CStr::from_ptr(*arguments.add(index))).collect() };
    // All other signals stay blocked, so the Ctrl-C that ends the program does not end its report.
    signal_action::set_handler(libc::SIGALRM, libc::SIG_DFL);
    change_mask(libc::SIG_UNBLOCK, &signal_set(&[libc::SIGALRM]));
    end_after(LIFETIME);
    let status = match (arguments.first(), arguments.get(1).and_then(|name| Occasion::named(name))) {
        (Some(recording), Some(occasion)) => {
            let recording = Path::new(OsStr::from_bytes(recording.to_bytes()));
            let delivery = arguments.get(2).map(|text| Delivery::decode(text.to_bytes())).unwrap_or_default();
            if matches!(occasion, Occasion::End | Occasion::FilesOnly) {
                // SAFETY: takes no pointers. The last report is finished even if the program is gone by then.
                unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, 0usize) };
            }
            let answer = std::panic::catch_unwind(|| gpuleak_report::announce(recording, occasion, &delivery));
            answer.map_or(2, |(text, is_found)| {
                print(text.as_bytes());
                if is_found { FOUND_STATUS } else { 0 }
            })
        }
        _ => {
            stderr::say("this is a library. Run your program with: LD_PRELOAD=/path/to/libgpuleak.so PROGRAM");
            2
        }
    };
    // SAFETY: nothing is left to flush.
    unsafe { libc::_exit(status) }
}
