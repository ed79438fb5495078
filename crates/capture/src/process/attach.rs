//! Starting and ending a recording in the middle of a run. The caller binds the calls first, and puts them back afterwards.

use super::attachment::{self, Attachment};
use super::reporter::Reporter;
use super::{deletion, end, signals, start, truncation, watcher};
use crate::recorder::{self, Reason, Recorder};
use crate::sys::modules;
use crate::{driver, holders};
use gpuleak_ledger::lock;
use gpuleak_recording::attaching::Answer;
use std::time::Duration;

/// Far longer than any hook takes to count a block.
const CALLS_IN_FLIGHT: Duration = Duration::from_millis(50);

/// Starts the recording if CUDA is in use, and else lets the first use start it.
pub fn begin(attachment: Attachment) -> Answer {
    modules::count_unloads();
    driver::pin();
    let devices = driver::devices_in_use();
    truncation::forget_loss();
    recorder::forget_after_fork();
    attachment::set(Some(attachment), !devices.is_empty());
    if devices.is_empty() {
        return Answer::AwaitsCuda;
    }
    let note_devices = |recorder: &Recorder| devices.iter().for_each(|&device| recorder.note_device(Some(device)));
    start::starting(note_devices).map_or(Answer::Failed, |()| Answer::Done)
}

/// Brings the holders and the cards up to date, on a thread of gpuleak's own.
pub fn look(reason: Reason) {
    recorder::if_started(|recorder| {
        if crate::python::interpreter().is_some() {
            holders::of(recorder).walk_and_wait(recorder, reason);
        }
        recorder.sample_cards();
    });
}

/// Ends the recording, and gives up its thread, its signals, its file and its descriptors.
pub fn end() {
    attachment::set(None, false);
    recorder::wait_for_start(2000);
    let Some(recorder) = recorder::for_signal_handler() else { return };
    recorder::stop();
    std::thread::sleep(CALLS_IN_FLIGHT);
    watcher::dismiss();
    end::by_detaching(recorder, || {
        if !truncation::has_lost(recorder) {
            let _ = recorder.writer.close();
        }
        deletion::let_go();
        signals::step_out();
        Reporter::of(recorder).into_iter().for_each(Reporter::close);
        lock(&recorder.host).close();
        recorder::let_go();
    });
}
