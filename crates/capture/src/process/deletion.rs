//! Bringing back a recording that another program has deleted, moved or replaced.
//!
//! Threads go on counting in the old mapping, which cannot be swapped beneath them. So the file is written anew from it,
//! again and again.

use super::background;
use super::reporter::Reporter;
use crate::recorder::Recorder;
use crate::sys::fork;
use gpuleak_linux::wait::wait_while;
use gpuleak_recording::restored::Restored;
use std::sync::Mutex;

const WAIT_MS: u32 = 2000;

/// The latest file, which keeps the lock that says that this process is running.
static LATEST: Mutex<Option<Restored>> = Mutex::new(None);

/// Writes the file anew, if the recording has lost its own.
pub fn restore(recorder: &Recorder) {
    if !recorder.writer.is_deleted() {
        return;
    }
    // A recording with nothing but a blind spot would count as incomplete.
    if recorder.writer.clock() > 0 {
        recorder.blind_spot("The recording was deleted and is restored from memory, so kill -9 loses the last calls.");
    }
    // With a shared folder, the published copy takes the deleted file's place.
    if Reporter::of(recorder).is_some_and(|reporter| reporter.publishes) {
        return;
    }
    wait_while(WAIT_MS, || LATEST.try_lock().is_err());
    // A child would inherit both locks.
    let _no_fork = fork::HeldOff::new();
    let Ok(mut latest) = LATEST.try_lock() else { return };
    let write = || Restored::write(&recorder.writer, latest.as_ref(), || !background::is_called_off());
    if let Some(Ok(restored)) = background::run(write) {
        *latest = Some(restored);
    }
}

/// Gives up the latest file, whose recording has ended.
pub(super) fn let_go() {
    let _no_fork = fork::HeldOff::new();
    LATEST.try_lock().into_iter().for_each(|mut latest| *latest = None);
}
