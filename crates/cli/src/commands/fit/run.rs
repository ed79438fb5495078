//! The results of one rehearsal, and which of its processes decides the answer.

use super::watch::Outcome;
use crate::recordings;
use anyhow::{Result, bail};
use gpuleak_recording::notes::Halt;
use gpuleak_recording::read::Recording;
use gpuleak_report::model::{Process, Report};
use gpuleak_report::symbols::Symbolizer;
use gpuleak_report::{diagnose, grouped, publish_copy, report_on};
use std::path::PathBuf;
use std::process::ExitStatus;

pub struct Run {
    pub recordings: Vec<(PathBuf, Recording)>,
    status: Option<ExitStatus>,
    halt: Option<Halt>,
}

/// Splits a card's memory equally among the ranks that share it, since each counted all free memory as its own.
fn share_cards(recordings: &mut [(PathBuf, Recording)]) {
    let mut rooms = Vec::new();
    for (_, recording) in recordings.iter_mut().filter(|(_, it)| it.process.rank.is_some()) {
        let notes = &mut recording.notes;
        for room in notes.fit.iter_mut().flat_map(|state| &mut state.rooms) {
            let uuid = notes.devices.iter().find(|it| it.index == room.device).and_then(|it| it.uuid.as_ref());
            rooms.extend(uuid.map(|uuid| (uuid, room)));
        }
    }
    for sharers in grouped(rooms.into_iter(), |&(uuid, _)| uuid) {
        let free_bytes = sharers.iter().map(|(_, room)| room.free_bytes).min().unwrap_or(0);
        let own = sharers.iter().filter_map(|(_, room)| Some(room.bytes?.saturating_sub(room.free_bytes)));
        let bytes = own.fold(free_bytes, u64::saturating_add) / sharers.len() as u64;
        sharers.into_iter().for_each(|(_, room)| room.bytes = room.bytes.map(|_| bytes));
    }
}

/// The process whose answer holds for all: one that cannot tell, or else the one with least to spare.
fn tightest<'a>(processes: &'a [Process], recordings: &[(PathBuf, Recording)]) -> Option<&'a Process> {
    let key = |it: &Process| (it.fit.fits, it.fit.headroom(), -(it.peak_bytes() as f64));
    // A launcher or a loader may touch a GPU without working on it.
    let has_begun = |process: &Process| {
        let recording = recordings.iter().find(|(path, _)| path.to_string_lossy() == process.recording);
        recording.and_then(|(_, it)| it.notes.fit.as_ref()).is_some_and(|state| state.has_begun)
    };
    let works = |it: &&Process| has_begun(it) || it.out_of_memory_count > 0;
    let has_workers = processes.iter().any(|it| works(&it));
    let telling = processes.iter().filter(|it| if has_workers { works(it) } else { it.peak_bytes() > 0 });
    telling.reduce(|one, other| if key(other) < key(one) { other } else { one }).or(processes.first())
}

/// Copies a recording out of the rehearsal's folder, and returns the copy's path.
fn save(path: PathBuf, recording: &Recording) -> PathBuf {
    let folder = recordings::default_folder();
    publish_copy(&folder, &path, recording).unwrap_or_else(|error| {
        let folder = folder.display();
        crate::warn(&format!(
            "cannot write to {folder}: {error}; no recording stays. Set GPULEAK_DIR to a writable folder"
        ));
        path
    })
}

impl Run {
    pub fn of(Outcome { mut recordings, status, halt }: Outcome) -> Self {
        share_cards(&mut recordings);
        Self { recordings, status, halt }
    }

    /// Whether the program ended by itself with a failure status.
    pub fn has_failed(&self) -> bool {
        self.halt.is_none() && self.status.is_some_and(|status| !status.success())
    }

    /// Whether the command ended the program.
    pub fn was_stopped(&self) -> bool {
        self.halt.is_some()
    }

    pub fn report(&self, symbolizer: &mut Symbolizer) -> Report {
        report_on(self.recordings.iter().map(|(path, it)| diagnose(it, path, symbolizer, &[])).collect())
    }

    pub fn tightest<'a>(&self, report: &'a Report) -> Option<&'a Process> {
        tightest(&report.processes, &self.recordings)
    }

    /// The most that any process had in use, if all got far enough to show that.
    pub fn peak_bytes(&self, symbolizer: &mut Symbolizer) -> Option<u64> {
        let report = self.report(symbolizer);
        self.tightest(&report)?.fit.limit_bytes?;
        let peak_of = |it: &Process| it.fit.highest_phase().map_or(it.peak_bytes(), |phase| phase.peak_bytes);
        report.processes.iter().map(peak_of).max()
    }

    /// Keeps the recordings in the output folder, or says why there are none.
    pub fn save(&mut self) -> Result<()> {
        self.recordings.iter_mut().for_each(|(path, recording)| *path = save(path.clone(), recording));
        match (self.halt, self.status) {
            _ if !self.recordings.is_empty() => Ok(()),
            (Some(Halt::Timeout), _) => {
                bail!("cannot tell: the time ran out before the program used CUDA. Raise --timeout")
            }
            (_, Some(status)) => {
                bail!("cannot tell: the program ended ({status}) before it used CUDA. Check that it runs on a GPU")
            }
            _ => bail!("cannot tell: the program sat idle for minutes before it used CUDA. Check what it waits for"),
        }
    }
}
