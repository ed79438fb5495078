//! Attaching to a process that started without gpuleak, and detaching. `docs/attach.md` gives the method and its limits.

mod calls;
mod in_python;

pub use calls::bind_new_modules;
pub use in_python::bind as bind_in_python;

use gpuleak_capture::process;
use gpuleak_capture::process::attachment::{self, Attachment};
use gpuleak_capture::recorder::{self, Reason};
use gpuleak_capture::sys::lookup;
use gpuleak_recording::attaching::Answer;
use std::ffi::OsString;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Release};

/// Runs `change` unless another is under way.
fn alone(change: impl FnOnce() -> Answer) -> Answer {
    /// The lock holds a process id, so that a forked child finds it free.
    static BUSY_IN: AtomicU32 = AtomicU32::new(0);
    if !lookup::is_loaded_to_attach() {
        return Answer::Preloaded;
    } else if BUSY_IN.swap(std::process::id(), AcqRel) == std::process::id() {
        return Answer::Busy;
    }
    let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change)).unwrap_or(Answer::Failed);
    BUSY_IN.store(0, Release);
    answer
}

fn undo() {
    process::attach::end();
    calls::put_back();
}

pub fn attach(settings: Vec<(String, OsString)>) -> Answer {
    alone(|| {
        if attachment::current().is_some() {
            return Answer::Unchanged;
        }
        // Modules of kernels may have been unloaded unseen since an earlier recording.
        crate::cuda::forget_handles();
        calls::bind_all();
        let answer =
            process::attach::begin(Attachment { settings, bind_new_modules, list_older: in_python::list_older });
        if answer == Answer::Failed {
            undo();
        }
        recorder::if_started(crate::pools::note_missing_past);
        recorder::if_started(calls::note_unbound);
        answer
    })
}

pub fn detach() -> Answer {
    alone(|| {
        if attachment::current().is_none() {
            return Answer::Unchanged;
        }
        process::attach::look(Reason::Report);
        undo();
        Answer::Done
    })
}
