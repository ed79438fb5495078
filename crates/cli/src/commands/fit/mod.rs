//! `gpuleak fit`.

mod family;
mod watch;

use super::run;
use anyhow::{Result, ensure};
use gpuleak_cli::gate::parse_size;
use gpuleak_linux::host;
use gpuleak_recording::notes::{FIT_VARIABLE, FitRequest};
use gpuleak_recording::read::Recording;
use gpuleak_report::diagnosis::{diagnose, report_on};
use gpuleak_report::grouped;
use gpuleak_report::model::Process;
use gpuleak_report::symbols::Symbolizer;
use gpuleak_report::views::{fit, json, page::Page};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Run a few steps of a program, even if they do not fit, and say what they need and which batch would fit
#[derive(clap::Args)]
pub struct Fit {
    /// The program's batch size, for each process [default: found from shapes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// Answer for an empty card on which CUDA can use this much, such as 16G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Stop the program after this many steps
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(2..=10_000))]
    steps: u32,
    /// Print the report as JSON, and send the program's own output to stderr
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Each process has counted a card's free memory as its own. Those that share one get equal parts of it.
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
fn tightest(processes: &[Process]) -> Option<&Process> {
    let key = |it: &Process| (it.fit.fits, it.fit.fits_share.unwrap_or(f64::MAX), -(it.peak_bytes() as f64));
    // A launcher or a loader may touch a GPU without working on it.
    let works = |it: &&Process| it.fit.steps > 0 || it.out_of_memory_count > 0;
    let has_workers = processes.iter().any(|it| works(&it));
    let telling = processes.iter().filter(|it| if has_workers { works(it) } else { it.peak_bytes() > 0 });
    telling.reduce(|one, other| if key(other) < key(one) { other } else { one }).or(processes.first())
}

impl Fit {
    pub fn execute(self) -> Result<ExitCode> {
        ensure!(
            self.memory.is_none_or(|bytes| bytes >= 1 << 20),
            "--memory is too small for a card. Give a unit, as in 16G"
        );
        let request = FitRequest {
            pid: std::process::id(),
            began_unix_ms: host::now_unix_ms(),
            steps: self.steps,
            batch: self.batch.map(u64::from),
            card_bytes: self.memory,
        };
        let mut command = run::watched(&self.command)?;
        command
            .env(FIT_VARIABLE, serde_json::to_string(&request)?)
            .env("GPULEAK_QUIET", "1")
            .env_remove("GPULEAK_KEEP");
        if self.json {
            command.stdout(io::stderr());
        }
        let mut run = watch::Run::new(&request);
        let mut family = family::Family::start(&mut command).map_err(|error| run::cannot_run(&command, &error))?;
        watch::until_done(&mut family, &mut run);
        let status = family.status();
        // Read before the kill, which would pass for a failure of the program's.
        let mut recordings = run.read();
        drop(family);

        let ending = status.map_or("was stopped".into(), |status| format!("ended ({status})"));
        ensure!(
            !recordings.is_empty(),
            "cannot tell: the program {ending} before it used CUDA. Check that it runs on a GPU"
        );
        share_cards(&mut recordings);
        let mut symbolizer = Symbolizer::default();
        let report = report_on(recordings.iter().map(|(path, it)| diagnose(it, path, &mut symbolizer, &[])).collect());
        let Some(process) = tightest(&report.processes) else { return Ok(ExitCode::from(2)) };
        if self.json {
            json::write(&report, io::BufWriter::new(io::stdout().lock()))?;
        } else {
            let mut page = Page::default();
            let who = if report.processes.len() > 1 { format!("{}: ", process.title()) } else { String::new() };
            fit::write(&mut page, &process.fit, &who);
            writeln!(io::stdout(), "{}", page.finish().trim_end())?;
        }
        Ok(ExitCode::from(process.fit.fits.map_or(2, |fits| if fits { 0 } else { 23 })))
    }
}
