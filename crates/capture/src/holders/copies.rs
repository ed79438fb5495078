//! When a copy of the process can do no harm, and making Python work in one.

use crate::python::Interpreter;
use crate::python::api::Gil;
use crate::recorder::Recorder;
use crate::sys::lookup;
use gpuleak_recording::is_before;
use once_cell::race::OnceNonZeroUsize;
use std::ffi::CStr;
use std::num::NonZeroUsize;

/// A fork pauses the program for about 17 ms a GiB. The limits are for a routine walk, and for a report or an error.
const MOST_OWN_BYTES: [u64; 2] = [8 << 30, 64 << 30];
/// This many ranks may share a host memory limit, and all run out and make a copy at the same moment.
const COPIES_AT_ONCE: u64 = 8;

/// `PyOS_AfterFork_Child`, looked up beforehand, since a copy must not call the loader.
static AFTER_FORK: OnceNonZeroUsize = OnceNonZeroUsize::new();

/// Before Linux 5.12, a fork could part a page that is pinned for the card from the program's own view of it.
fn keeps_pinned_pages() -> bool {
    // SAFETY: all zeros is a valid `utsname`, and the kernel ends each field with a zero.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names) == 0
            && !is_before(&CStr::from_ptr(names.release.as_ptr()).to_string_lossy(), [5, 12, 0])
    }
}

/// Whether a fork is quick enough, and the host has room even if every copy-on-write page gets copied.
fn has_room(recorder: &Recorder, is_owed: bool) -> Option<bool> {
    let host = &mut *gpuleak_ledger::lock(&recorder.host);
    let ((used_bytes, limit_bytes), own_bytes) = (host.sample()?, host.own_bytes()?);
    let needed_bytes = used_bytes.min(own_bytes.saturating_mul(COPIES_AT_ONCE));
    let is_quick = own_bytes <= MOST_OWN_BYTES[usize::from(is_owed)];
    Some(is_quick && host.overcommits && limit_bytes.saturating_sub(used_bytes) >= needed_bytes)
}

pub fn is_safe(recorder: &Recorder, python: &Interpreter, is_owed: bool) -> bool {
    let find = || lookup::global(c"PyOS_AfterFork_Child").and_then(NonZeroUsize::new).ok_or(());
    python.is_at_least_3_9
        && keeps_pinned_pages()
        && has_room(recorder, is_owed) == Some(true)
        && AFTER_FORK.get_or_try_init(find).is_ok()
}

/// Gives a sealed copy a GIL of its own. With the program's, the first wait for another thread would end the copy.
pub fn restart_python(gil: Gil) {
    // Python takes this lock before its own forks, and gives it back after them.
    gil.loaded_module(c"_imp").and_then(|module| module.call(c"acquire_lock"));
    // SAFETY: the GIL is held, and neither function takes anything.
    unsafe {
        if let Some(function) = AFTER_FORK.get() {
            std::mem::transmute::<usize, extern "C-unwind" fn()>(function.get())();
        }
        (gil.api.PyErr_Clear)();
    }
}
