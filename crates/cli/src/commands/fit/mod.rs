//! `gpuleak fit`.

mod earlier;
mod family;
mod keeper;
mod rehearsal;
mod run;
mod setting;
mod vary;
mod watch;

use super::run::watched;
use crate::overlay::Scratch;
use anyhow::{Result, ensure};
use gpuleak_cli::gate::parse_size;
use gpuleak_linux::host;
use gpuleak_recording::notes::{FIT_VARIABLE, FitRequest};
use gpuleak_recording::read::Recording;
use gpuleak_report::leave_reports;
use gpuleak_report::symbols::Symbolizer;
use gpuleak_report::views::{fit, json, page::Page};
use gpuleak_report::words::duration;
use rehearsal::Rehearsal;
use run::Run;
use setting::Setting;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

/// Each optimizer makes its state in its first step, and a third shows whether anything is kept.
const LEAST_STEPS: u32 = 3;

/// Run a few steps of a program, and say what they need and which batch, length or other setting would fit
#[derive(clap::Args)]
pub struct Fit {
    /// Find the largest value of this flag, NAME=8 argument or environment variable, and prove it by a run
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, conflicts_with = "batch")]
    vary: Option<String>,
    /// Make one run, for an estimate. N is the program's batch size, for each process [default: found from shapes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// Answer for an empty card on which CUDA can use this much, such as 16G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Stop the program after this many steps [default: 3, and more while they are cheap]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    steps: Option<u32>,
    /// Stop the program after this long, such as 2h, if it has not made its steps by then
    #[arg(long, value_name = "TIME", default_value = "30min", value_parser = parse_timeout)]
    timeout: Duration,
    /// Let the program change your files, as any run does. Only for a machine that forbids ptrace
    #[arg(long)]
    in_place: bool,
    /// Print the report as JSON, and send the program's own output to stderr
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    gpuleak_linux::time::parse(text).filter(|time| !time.is_zero()).ok_or("use a time such as 90s, 5min or 2h")
}

/// The time by which a download must be complete to be kept: the first step's end, as checkpoints come later. `None`
/// keeps nothing: a program that never reached the GPU may have been cut off in a download.
fn downloads_whole_by(recordings: &[(PathBuf, Recording)]) -> Option<u64> {
    let states = recordings.iter().filter_map(|(_, recording)| recording.notes.fit.as_ref());
    states.map(|state| state.first_step_unix_ms.unwrap_or_else(host::now_unix_ms)).min()
}

impl Fit {
    /// The request to the library, complete except for the rehearsal's folder.
    fn request(&self) -> FitRequest {
        FitRequest {
            pid: std::process::id(),
            folder: PathBuf::new(),
            is_traced: !self.in_place,
            steps: self.steps.unwrap_or(LEAST_STEPS),
            goes_on: self.steps.is_none(),
            keeps_limit: false,
            failure: earlier::failure_of(&self.command, self.timeout),
            batch: self.batch.map(u64::from),
            card_bytes: self.memory,
        }
    }

    /// Runs `words` until the program has shown enough.
    fn rehearse(&self, words: &[OsString], variable: Option<(&str, String)>, request: FitRequest) -> Result<Run> {
        let scratch = Scratch::create()?;
        let request = FitRequest { folder: scratch.folder().into(), ..request };
        let prepare = || -> Result<Command> {
            let mut command = watched(words)?;
            command.envs(variable).env(FIT_VARIABLE, serde_json::to_string(&request)?);
            if self.json {
                command.stdout(io::stderr());
            }
            std::fs::write(FitRequest::running_file(&request.folder), "")?;
            Ok(command)
        };
        let mut rehearsal = Rehearsal::start(prepare().inspect_err(|_| scratch.remove())?, scratch, self.in_place)?;
        let outcome = watch::until_done(&mut rehearsal, &request, self.timeout)?;
        if outcome.halt.is_some() {
            crate::warn("stopping the program, as Ctrl-C would");
        }
        rehearsal.stop(downloads_whole_by(&outcome.recordings));
        Ok(Run::of(outcome))
    }

    /// The setting to vary. With `--in-place` every run changes the user's files, so a search then needs `--vary`.
    fn setting(&self) -> Result<Option<Setting>> {
        if let Some(name) = &self.vary {
            return Setting::find(name, &self.command, std::env::var(name).ok().as_deref()).map(Some);
        }
        let batch = Setting::only_batch(&self.command).filter(|_| self.batch.is_none() && !self.in_place);
        if let Some(Setting { name, given, .. }) = &batch {
            crate::warn(&format!(
                "varying {name}, which looks like the batch. For one run and an estimate, add --batch {given}"
            ));
        }
        Ok(batch)
    }

    fn measure(&self) -> Result<Run> {
        let setting = self.setting()?;
        crate::warn(match self.in_place {
            true => "the program will change your files as any run does, and be stopped partway",
            false => {
                "the program writes to copies, so your files stay as they are. What it sends to a server, such as a \
                 tracking service, a database or a bucket, is real"
            }
        });
        let request = self.request();
        if let Some(failure) = request.failure.filter(|it| it.is_in_reach) {
            let time = duration(failure.seconds as f64);
            crate::warn(&format!(
                "an earlier run of this command ran out of memory after {time}, so it will run past that point"
            ));
        }
        let mut attempts = Vec::new();
        if let Some(setting) = &setting {
            match vary::search(self, setting, &request)? {
                Ok(best) => return Ok(best),
                Err(all) => attempts = all,
            }
            crate::warn(&format!(
                "no value of {} ran, so the last run has yours, with a loan if it needs one",
                setting.name
            ));
        }
        let mut run = self.rehearse(&self.command, None, request)?;
        if let Some(Setting { name, .. }) = setting {
            for (_, recording) in &mut run.recordings {
                recording.change_fit(|state| state.in_vain = Some((name.clone(), attempts.clone())));
            }
        }
        Ok(run)
    }

    pub fn execute(self) -> Result<ExitCode> {
        ensure!(
            self.memory.is_none_or(|bytes| bytes >= 1 << 20),
            "--memory is too small for a card. Give a unit, as in 16G"
        );
        let mut run = self.measure()?;
        run.save()?;
        let report = run.report(&mut Symbolizer::default());
        let Some(process) = run.tightest(&report) else { return Ok(ExitCode::from(2)) };
        let status = process.fit.fits.map_or(2, |fits| if fits { 0 } else { 23 });
        if self.json {
            json::write(&report, io::BufWriter::new(io::stdout().lock()))?;
        } else {
            let mut page = Page::default();
            let who = if report.processes.len() > 1 { format!("{}: ", process.title()) } else { String::new() };
            fit::write(&mut page, &process.fit, &who);
            writeln!(io::stdout(), "{}", page.finish().trim_end())?;
        }
        for process in report.processes {
            leave_reports(&PathBuf::from(&process.recording), process);
        }
        Ok(ExitCode::from(status))
    }
}
