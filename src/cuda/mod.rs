//! Hooks on the CUDA driver and runtime. [`table`] lists them; the other files say what each family of calls means.

pub mod allocate;
mod arrays;
mod context;
pub mod driver;
mod free;
pub mod graphs;
mod imports;
pub mod overhead;
mod resolver;
mod runtime;
mod table;
mod virtual_memory;

use crate::loader::Call;
use crate::loader::entry::Entry;
use crate::recorder::{self, Recorder};
use std::sync::atomic::Ordering;

/// A `CUresult` or `cudaError_t`. The two agree on the values below.
type Status = i32;
const SUCCESS: Status = 0;
const OUT_OF_MEMORY: Status = 2;

/// The real function behind a hook.
pub trait Real: FnOnce() -> Status {}
impl<F: FnOnce() -> Status> Real for F {}

/// Every hooked CUDA function.
pub fn entries() -> impl Iterator<Item = &'static Entry> {
    table::DRIVER.iter().chain(table::RUNTIME).copied()
}

/// Names the functions that the program holds an unwrapped pointer to.
pub fn note_missed_calls(recorder: &Recorder) {
    for entry in entries().filter(|entry| entry.was_missed.load(Ordering::Relaxed)) {
        let name = entry.name();
        recorder.blind_spot(format!(
            "The program fetched a form of {name} that gpuleak cannot wrap; calls to it are not seen."
        ));
    }
}

/// Forwards a call and, if it succeeds, records what it did.
fn on_success(call: Call<impl Real>, record: impl FnOnce(&Recorder)) -> Status {
    let status = call.forward();
    if status == SUCCESS {
        recorder::starting(record);
    }
    status
}

/// A call whose memory cannot be followed.
fn unseen(call: Call<impl Real>, blind_spot: &'static str) -> Status {
    on_success(call, |recorder| recorder.blind_spot(blind_spot))
}
