//! Noting the loads that get around the hooks.
//!
//! A hook that jumps never sees the result. So a load is only noted when it begins, and looked into later: at the next
//! `dlsym` or `dlclose`, every second while recording, and at exit.

use gpuleak_capture::process;
use gpuleak_capture::process::bypass::{self, Way};
use gpuleak_capture::recorder;
use gpuleak_capture::sys::{SavedErrno, bus_errors, lookup, modules, thread};
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static IS_CHECK_DUE: AtomicBool = AtomicBool::new(false);

fn add(name: &str, way: Way) {
    extern "C" fn exiting() {
        check();
    }
    if bypass::is_none_noted() {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(exiting) };
    }
    bypass::note(name, way);
}

/// The driver itself, and NVIDIA's libraries beneath it. What they do is seen from above.
fn is_part_of_cuda(name: &str) -> bool {
    ["libcuda.so", "libnvidia-"].iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn before_loading(path: &CStr, way: Way, caller: usize) {
    let _errno = SavedErrno::new();
    let name = String::from_utf8_lossy(modules::file_name(path));
    let by_cuda = modules::with_module_at(caller, |module| is_part_of_cuda(&module.name())) == Some(true);
    // `RTLD_DEEPBIND` does nothing to a library that is loaded already. Python's modules often share a file name.
    let is_same = |module: &modules::Loaded| module.path == path || modules::file_name(module.path) == path.to_bytes();
    let is_old = || modules::find_map(|module| is_same(module).then_some(())).is_some();
    // After attaching, each new module's calls are bound to the hooks even with `RTLD_DEEPBIND`.
    if !(by_cuda || way == Way::DeepBinding && (lookup::is_loaded_late() || is_part_of_cuda(&name) || is_old())) {
        add(&name, way);
        IS_CHECK_DUE.store(true, Relaxed);
    }
}

/// Notes a library that takes over `dlsym` before gpuleak does. Called when gpuleak is loaded.
pub fn note_earlier_dlsym() {
    let first = lookup::global(c"dlsym").filter(|first| !modules::own_range().contains(first));
    if let Some(name) = first.and_then(|first| modules::with_module_at(first, |module| module.name().into_owned()))
        && !lookup::is_loaded_late()
    {
        add(&name, Way::EarlierDlsym);
    }
}

/// Has the report name each load that may be hiding CUDA calls.
pub(super) fn check() {
    if bypass::is_none_noted() {
        return;
    }
    let (_errno, _uncancellable) = (SavedErrno::new(), gpuleak_linux::Uncancellable::new());
    if let Some(recorder) = recorder::recording() {
        let _caught = bus_errors::Caught::on(thread::current());
        bypass::admit_all(recorder);
    } else if bypass::has_own_unadmitted() {
        // All of the process's use of CUDA may be hidden, and silence would look like health.
        process::starting(bypass::admit_all);
    }
}

/// As [`check`], if a load has been noted since the last time. Otherwise it uses no heap and no thread-local.
pub(super) fn check_if_due() {
    if IS_CHECK_DUE.load(Relaxed) && IS_CHECK_DUE.swap(false, Relaxed) {
        check();
    }
}
