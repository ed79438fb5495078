//! `gpuleak report --html`. It lives here and not in the report crate, so that `libgpuleak.so` does not carry it.
//!
//! These modules cut a report down to bounded JSON, and the scripts in `page/` draw that.

mod document;
mod errors;
mod findings;
mod fit;
mod flame;
mod job;
mod makeup;
mod names;
mod process;
mod sites;
mod space;
mod step;
mod timeline;

use crate::reading;
use anyhow::Result;
use gpuleak_recording::read::Recording;
use gpuleak_report::model::Process;
use gpuleak_report::report_on;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::PathBuf;

/// A larger job shows this many of its processes in full.
const DETAILED_PROCESSES: usize = 32;
/// The size budget that those processes share. With the process list and the page itself, the file stays under 5 MB.
const DETAIL_BYTES: usize = 4_000_000;
/// The most sites listed for one process. Its other lists are cut in proportion.
const MOST_SITES: usize = 2000;

/// One process in full, with its lists shortened until it fits in `room_bytes`.
fn detail(recording: &Recording, process: &Process, room_bytes: usize) -> Value {
    let mut limit = MOST_SITES.min(room_bytes / 250);
    loop {
        let detail = process::describe(recording, process, limit);
        let bytes = document::embedded(detail.clone()).len();
        if limit <= 1 || bytes <= room_bytes {
            return detail;
        }
        // Each try reads every site, so cut the limit in proportion to the excess, and at least by half.
        limit = (limit / (bytes / room_bytes).max(2)).max(1);
    }
}

/// The page for these recordings. `shorten` drops from each process what a job's summary does not need.
pub fn render(paths: &[PathBuf], own: &[String], shorten: impl Fn(Process) -> Process + Sync) -> Result<String> {
    let room_bytes = DETAIL_BYTES / paths.len().clamp(1, DETAILED_PROCESSES);
    let keyed =
        |recording: &Recording, process: &Process| (process.recording.clone(), detail(recording, process, room_bytes));
    let is_small = paths.len() <= DETAILED_PROCESSES;
    let keep =
        |recording: &Recording, process: Process| (is_small.then(|| keyed(recording, &process)), shorten(process));
    let (details, processes): (Vec<_>, Vec<_>) = reading::readable(paths, own, keep)?.into_iter().unzip();
    let mut details: HashMap<_, _> = details.into_iter().flatten().collect();
    let report = report_on(processes);
    let order = job::most_important_first(&report);
    if !is_small {
        // Which processes matter is known only once all are judged, so those few are read again.
        let chosen: Vec<_> = order.iter().take(DETAILED_PROCESSES).map(|it| PathBuf::from(&it.recording)).collect();
        details.extend(reading::readable(&chosen, own, |recording, process| keyed(recording, &process))?);
    }
    Ok(document::assemble(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "job": report.job.as_ref().map(|job| job::describe(job, &report.processes)),
        "processes": job::list(&order, details),
    })))
}
