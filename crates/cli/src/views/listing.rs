//! The jobs in a folder, one row each.

use crate::gate::fullest_device;
use gpuleak_report::model::{How, Process, Verdict};
use gpuleak_report::views::page::Page;
use gpuleak_report::words::size;
use serde::Serialize;
use std::io::{self, Write};
use std::path::Path;

/// How a process ended.
#[derive(Clone, Copy, Debug, Serialize)]
struct End {
    how: How,
    code: Option<u8>,
    signal: Option<u8>,
}

impl End {
    /// A job shows its heaviest process ending: it has not ended until all have, and has ended well only if all did.
    fn weight(&self) -> i8 {
        match self.how {
            // After an `exec`, the next program's end counts.
            How::Exit if self.code.is_none() => -1,
            How::Exit if self.code == Some(0) => 0,
            How::Detached => 0,
            // A signal weighs less than a failed exit, as a launcher signals the other ranks when one fails.
            How::Signal => 1,
            How::Exit => 2,
            How::Killed => 3,
            How::Unknown => 4,
            How::Running => 5,
        }
    }

    fn label(self) -> String {
        match self.how {
            How::Exit => self.code.map_or("exec".into(), |code| format!("exit {code}")),
            How::Signal => format!("signal {}", self.signal.unwrap_or(0)),
            How::Detached => "detached".into(),
            How::Killed => "killed".into(),
            How::Unknown => "unknown".into(),
            How::Running => "running".into(),
        }
    }
}

/// What a listing needs of a job, or of one of its processes. Only the verdict and the path of an unreadable recording
/// are known.
#[derive(Debug, Serialize)]
pub struct Row {
    job: Option<String>,
    started_unix_ms: Option<u64>,
    verdict: Verdict,
    peak_bytes: Option<u64>,
    command: Option<Vec<String>>,
    end: Option<End>,
    /// The worst first.
    recordings: Vec<String>,
    #[serde(skip)]
    rank: Option<u32>,
}

impl Row {
    /// One process.
    pub fn of(process: Process) -> Self {
        Self {
            peak_bytes: fullest_device(&process).map(|device| device.peak_bytes),
            job: Some(process.job),
            started_unix_ms: Some(process.started_unix_ms).filter(|&ms| ms > 0),
            verdict: process.verdict,
            command: Some(process.command),
            end: Some(End { how: process.end.how, code: process.end.code, signal: process.end.signal }),
            recordings: vec![process.recording],
            rank: process.rank,
        }
    }

    /// A process whose recording cannot be read.
    pub fn unreadable(recording: &Path) -> Self {
        Self {
            job: None,
            started_unix_ms: None,
            verdict: Verdict::Unknown,
            peak_bytes: None,
            command: None,
            end: None,
            recordings: vec![recording.to_string_lossy().into_owned()],
            rank: None,
        }
    }

    /// A job, from its processes. `None` if it has none.
    pub fn of_job(mut processes: Vec<Self>) -> Option<Self> {
        let seniority = |row: &Self| (row.rank.unwrap_or(u32::MAX), row.started_unix_ms.unwrap_or(u64::MAX));
        processes.sort_by_key(|row| (row.verdict, seniority(row)));
        let first = processes.iter().min_by_key(|row| seniority(row))?;
        Some(Self {
            job: first.job.clone(),
            command: first.command.clone(),
            rank: None,
            verdict: processes[0].verdict,
            started_unix_ms: processes.iter().filter_map(|row| row.started_unix_ms).min(),
            peak_bytes: processes.iter().filter_map(|row| row.peak_bytes).max(),
            end: processes.iter().rev().filter_map(|row| row.end).max_by_key(End::weight),
            recordings: processes.into_iter().flat_map(|row| row.recordings).collect(),
        })
    }

    fn cells(&self, time_of: impl Fn(u64) -> Option<String>) -> [String; 7] {
        [
            self.started_unix_ms.and_then(time_of),
            Some(self.verdict.name()),
            self.peak_bytes.map(size),
            Some(self.recordings.len().to_string()),
            self.end.map(End::label),
            self.recordings.first().and_then(|path| path.rsplit('/').next()).map(String::from),
            self.command.as_ref().map(|command| command.join(" ")),
        ]
        .map(|cell| cell.unwrap_or("-".into()))
    }
}

/// A table. `time_of` spells a time in Unix milliseconds.
pub fn render(jobs: &[Row], time_of: impl Fn(u64) -> Option<String>) -> String {
    const HEADINGS: [&str; 7] = ["STARTED", "VERDICT", "PEAK", "PROCESSES", "END", "RECORDING", "COMMAND"];
    let cells = jobs.iter().map(|job| job.cells(&time_of));
    let rows: Vec<_> = [HEADINGS.map(String::from)].into_iter().chain(cells).collect();
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut page = Page::default();
    for [cells @ .., command] in rows {
        let pad = |((cell, width), heading): ((String, usize), &str)| match heading {
            "PEAK" | "PROCESSES" => format!("{cell:>width$}  "),
            _ => format!("{cell:width$}  "),
        };
        page.line(0, cells.into_iter().zip(widths).zip(HEADINGS).map(pad).collect::<String>() + &command);
    }
    page.finish()
}

/// Writes one line of JSON.
pub fn write_json(jobs: &[Row], mut out: impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Listing<'a> {
        schema: u32,
        jobs: &'a [Row],
    }
    serde_json::to_writer(&mut out, &Listing { schema: 1, jobs })?;
    writeln!(out)
}
