//! Which of the plug-in's errors mean that memory ran out, and catching those that come later than their call.

use super::pjrt::{Arguments, Error, Failure, SUBJECT, slot};
use super::{LATEST_DEVICE, PLUGIN, TABLES};
use gpuleak_capture::messages;
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_recording::{Layer, Memory, SiteKind};
use std::sync::atomic::Ordering::Relaxed;

/// The plug-in has a pool of pinned memory too, which its transfers go through.
fn is_about_the_host(failure: &Failure) -> bool {
    failure.message.contains("XLA_PJRT_GPU_HOST_MEMORY_LIMIT_GB")
}

/// Each allocator words its error differently. The code alone is also given for a kernel with too many registers.
fn is_out_of_memory(failure: &Failure) -> bool {
    let message = failure.message.to_ascii_lowercase();
    message.contains("out of memory")
        || is_about_the_host(failure)
        || failure.is_resource_exhausted && message.contains("allocat")
}

/// The size in "Out of memory while trying to allocate 1.50GiB." or "Failed to allocate request for 1.00KiB (1025B)".
fn requested_bytes(message: &str) -> Option<u64> {
    match message.split_once("allocate request for ") {
        Some((_, sizes)) => messages::size_after(sizes, "("),
        None => messages::size_after(message, "allocate ").or_else(|| messages::size_after(message, "allocate a ")),
    }
}

/// What the plug-in was doing when it failed.
#[derive(Clone, Copy)]
pub enum During {
    /// Compiling tunes kernels on buffers of the size of the computation's temporaries.
    Compiling,
    /// A computation whose temporaries take so many bytes.
    Running(u64),
    Other,
}

pub fn note(recorder: &Recorder, failure: &Failure, during: During) {
    if is_out_of_memory(failure) {
        PLUGIN.of(recorder).has_run_out.store(true, Relaxed);
        let device = messages::number_after(&failure.message, "device ordinal ").unwrap_or(LATEST_DEVICE.load(Relaxed));
        let said = requested_bytes(&failure.message);
        let (workspace, bytes) = match during {
            // The message rounds its size to two decimals.
            During::Running(own) if said.is_some_and(|said| said.abs_diff(own) <= own / 100) => (true, Some(own)),
            During::Compiling => (true, said),
            _ => (false, said),
        };
        let memory = if is_about_the_host(failure) { Memory::Pinned } else { Memory::Device };
        recorder.pool_refused(SiteKind { workspace, ..SiteKind::new(Layer::Jax, memory, Some(device)) }, bytes);
    }
}

/// Notes an error only if none was noted before, since one error reaches the program many times and in many ways.
fn note_if_first(error: Error, during: During) {
    let Some((table, _)) = TABLES.get().filter(|_| error != 0) else { return };
    recorder::if_started(|recorder| {
        if !PLUGIN.of(recorder).has_run_out.load(Relaxed) {
            note(recorder, &table.failure(error), during);
        }
    });
}

fn call(slot: usize, arguments: Arguments) -> Error {
    TABLES.get().map_or(0, |(table, _)| table.call(slot, arguments))
}

/// Before PJRT 0.107 every error is read through this. Later errors have a method table of their own, so they are also
/// checked where they are handed over.
pub extern "C-unwind" fn message(arguments: Arguments) -> Error {
    note_if_first(arguments.get(SUBJECT), During::Other);
    call(slot::ERROR_MESSAGE, arguments)
}

pub extern "C-unwind" fn returns<const SLOT: usize>(arguments: Arguments) -> Error {
    let error = call(SLOT, arguments);
    note_if_first(error, if SLOT == slot::COMPILE { During::Compiling } else { During::Other });
    error
}

/// The plug-in calls it once, with the event's error.
type Callback = extern "C-unwind" fn(Error, usize);

pub extern "C-unwind" fn on_ready(arguments: Arguments) -> Error {
    const CALLBACK: usize = 3;
    const CONTEXT: usize = 4;

    extern "C-unwind" fn ready(error: Error, theirs: usize) {
        // SAFETY: this is the box that was made below, and the program gave a function of that type.
        let (callback, context) = unsafe {
            let [callback, context] = *Box::from_raw(theirs as *mut [usize; 2]);
            (std::mem::transmute::<usize, Callback>(callback), context)
        };
        note_if_first(error, During::Other);
        callback(error, context);
    }

    let theirs = [arguments.get(CALLBACK), arguments.get(CONTEXT)];
    if theirs[0] == 0 {
        return call(slot::EVENT_ON_READY, arguments);
    }
    let ours = [ready as Callback as usize, Box::into_raw(Box::new(theirs)) as usize];
    arguments.with_fields(CALLBACK, ours, || call(slot::EVENT_ON_READY, arguments))
}
