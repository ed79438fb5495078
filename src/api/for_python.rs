//! What `python/gpuleak` calls. The two are released together, so none of this is promised to anyone else.

use gpuleak_capture::holders;
use gpuleak_capture::process::attachment;
use gpuleak_capture::python::api::Gil;
use gpuleak_capture::recorder::{self, Reason, Recorder};
use std::ffi::{CStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// Copies as much as fits, and returns how much there is.
///
/// # Safety
/// `out` must have room for `room` items.
unsafe fn hand_over<T: Copy>(items: &[T], out: *mut T, room: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { out.copy_from_nonoverlapping(items.as_ptr(), items.len().min(room)) };
    items.len()
}

/// Attaches to this process, and gives the name of the [`Answer`](gpuleak_recording::attaching::Answer). The caller must not
/// hold the GIL, which a library's constructor on another thread may be waiting for.
#[unsafe(no_mangle)]
extern "C" fn gpuleak_python_start() -> *const c_char {
    crate::attach::attach(Vec::new()).name().as_ptr()
}

/// Finishes [`gpuleak_python_start`]. The caller must hold the GIL.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gpuleak_python_finish_start() {
    // SAFETY: as the caller promises.
    unsafe { Gil::assume() }.into_iter().for_each(crate::attach::bind_in_python);
}

/// The recording's path, also if it has stopped. Empty before the first use of CUDA.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuleak_python_recording(out: *mut u8, room: usize) -> usize {
    let path = recorder::for_signal_handler().map(|recorder| recorder.writer.path().as_os_str().as_bytes());
    // SAFETY: the caller gives its buffer's size.
    unsafe { hand_over(path.unwrap_or_default(), out, room) }
}

/// Each site with memory in use other than a workspace, and its bytes. Returns `usize::MAX` if recording has stopped.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuleak_python_holdings(out: *mut [u64; 2], room: usize) -> usize {
    let holdings = recorder::if_started(|Recorder { writer, .. }| {
        let counts = |site| writer.site_kind(site).is_some_and(|kind| kind.is_in_use() && !kind.workspace);
        let held = writer.holdings().into_iter().filter(|&(site, _)| counts(site));
        held.map(|(site, amount)| [site.0.into(), amount.bytes]).collect::<Vec<_>>()
    });
    match holdings {
        // SAFETY: the caller gives its buffer's size.
        Some(holdings) => unsafe { hand_over(&holdings, out, room) },
        None if recorder::is_stopped() => usize::MAX,
        None => 0,
    }
}

/// Brings the holders and the cards up to date. A survey also tries the owners of memory from before attaching. The caller
/// must hold the GIL.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gpuleak_python_look(is_survey: bool) {
    // SAFETY: as the caller promises.
    if let (Some(recorder), Some(gil)) = (recorder::recording(), unsafe { Gil::assume() }) {
        if is_survey && attachment::has_older_memory() {
            holders::of(recorder).ask(Reason::Survey);
        }
        holders::of(recorder).walk_now(recorder, gil);
        recorder::if_started(Recorder::sample_cards);
        recorder::if_started(gpuleak_capture::process::deletion::restore);
    }
}

/// Whether memory has run out since the last call; waits for the trials. The caller tells the user, so we do not warn.
#[unsafe(no_mangle)]
extern "C" fn gpuleak_python_take_error() -> bool {
    let Some(recorder) = recorder::recording().filter(|recorder| recorder.alarms.take_run_out()) else { return false };
    recorder::guarded(|| holders::of(recorder).wait_for_copy(recorder));
    true
}

/// Keeps a cell's source in memory, until a stack passes through it.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuleak_python_add_cell(
    file: *const c_char,
    title: *const c_char,
    text: *const c_char,
    outline: *const c_char,
) {
    // SAFETY: the caller gives C strings.
    let [file, title, text, outline] =
        [file, title, text, outline].map(|part| unsafe { CStr::from_ptr(part) }.to_string_lossy().into_owned());
    recorder::remember_cell(file, recorder::Source { title, text, outline });
}
