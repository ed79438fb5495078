//! Hooks on the CUDA driver and runtime. [`table`] lists them; the other files say what each family of calls means.

mod allocate;
mod context;
mod copies;
mod free;
mod graphs;
mod imports;
mod launches;
mod lending;
mod overhead;
mod resolver;
mod runtime;
mod table;
mod textures;
mod virtual_memory;

use gpuleak_capture::driver::{SUCCESS, Status};
use gpuleak_capture::hook::{Call, Entry};
use gpuleak_capture::process;
use gpuleak_capture::recorder::Recorder;

/// The real function behind a hook.
pub trait Real: FnOnce() -> Status {}
impl<F: FnOnce() -> Status> Real for F {}

/// Every hooked CUDA function.
pub fn entries() -> impl Iterator<Item = &'static Entry> {
    table::DRIVER.iter().chain(table::RUNTIME).copied()
}

/// Forwards a call and, if it succeeds, records what it did.
fn on_success(call: Call<impl Real>, record: impl FnOnce(&Recorder)) -> Status {
    let status = call.forward();
    if status == SUCCESS {
        process::starting(record);
    }
    status
}

/// A call whose memory cannot be followed.
fn unseen(call: Call<impl Real>, blind_spot: &'static str) -> Status {
    on_success(call, |recorder| recorder.blind_spot(blind_spot))
}
