//! `gpuleak check`.

mod inputs;
mod strays;

use crate::{reading, recordings};
use anyhow::{Context, Result};
use gpuleak_cli::gate::{self, Limits, Outcome, Status, Suppression, Tolerance, Usage};
use gpuleak_cli::views;
use gpuleak_recording::read::Recording;
use gpuleak_report::diagnose;
use gpuleak_report::model::Process;
use gpuleak_report::symbols::Symbolizer;
use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The exit status of a failed check, the same as LeakSanitizer's.
const FAILED: u8 = 23;
const UNKNOWN: u8 = 2;

/// Pass or fail every recording in a folder, for CI: exit 0 if healthy, 23 if not, 2 if unknown
#[derive(clap::Args)]
pub struct Check {
    /// A recording or a folder [default: GPULEAK_DIR, or gpuleak-out]
    path: Option<PathBuf>,
    /// Ignore what the stacks named in this file keep: one leak:PATTERN or unfreed:PATTERN a line. May be repeated
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Fail if a process used more of one GPU at once, such as 2G or '1.5 GiB'. Units are powers of 1024
    #[arg(long, value_name = "SIZE", value_parser = gate::parse_size, allow_hyphen_values = true)]
    max_peak: Option<u64>,
    /// Pass the findings of this earlier run, and fail if they or its peak grow: a recording, a folder or a JSON report
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// How much a known finding or the peak may grow over the baseline's
    #[arg(long, value_name = "PERCENT", default_value = "10%", requires = "baseline")]
    #[arg(value_parser = gate::parse_tolerance, allow_hyphen_values = true)]
    tolerance: Tolerance,
}

/// One process's outcome, and the index of each suppression that it needed.
fn judge(
    recording: &Recording,
    process: Process,
    suppressions: &[Suppression],
    limits: &Limits,
) -> Result<(Outcome, HashSet<usize>)> {
    thread_local!(static SYMBOLIZER: RefCell<Symbolizer> = RefCell::default());
    if !gate::any_matches(&process, suppressions) {
        return Ok((limits.apply(process, recording.is_incomplete()), HashSet::new()));
    }
    // Suppressing changes the recording in memory, so work on a separate copy.
    let path = Path::new(&process.recording);
    let copy = Recording::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let is_incomplete = copy.is_incomplete();
    let (process, used) = SYMBOLIZER.with_borrow_mut(|symbolizer| {
        gate::suppress(copy, suppressions, |recording| diagnose(recording, path, symbolizer, &[]))
    });
    Ok((limits.apply(process, is_incomplete), used))
}

/// The recordings at `path` and, for a folder, those that belong in it.
fn with_strays(path: &Path) -> Result<Vec<PathBuf>> {
    let own = inputs::recordings_at(path)?;
    let strays = if path.is_dir() { strays::of(path, &own) } else { Vec::new() };
    for stray in &strays {
        crate::warn(&format!("also judging {}, which belongs with {}", stray.display(), path.display()));
    }
    Ok([own, strays].concat())
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let (files, suppressions): (Vec<_>, Vec<_>) = inputs::suppressions(&self.suppressions)?.into_iter().unzip();
        let path = self.path.unwrap_or_else(recordings::default_folder);
        let paths = with_strays(&path)?;
        let baseline = self.baseline.map(|baseline| inputs::baseline(&baseline, &path)).transpose()?;
        let limits = Limits { max_peak_bytes: self.max_peak, baseline, tolerance: self.tolerance };

        let unused = |(file, suppression)| Usage { file, suppression, recordings: 0 };
        let usages = files.into_iter().zip(&suppressions).map(unused).collect();
        let mut check = gate::Check { limits: &limits, outcomes: Vec::new(), unreadable: Vec::new(), usages };
        for judged in reading::each(&paths, &[], |recording, process| judge(recording, process, &suppressions, &limits))
        {
            match judged.flatten() {
                Ok((outcome, used)) => {
                    check.outcomes.push(outcome);
                    used.into_iter().for_each(|index| check.usages[index].recordings += 1);
                }
                Err(error) => check.unreadable.push(format!("{error:#}")),
            }
        }

        match io::stdout().write_all(views::check::render(&check).as_bytes()) {
            // A closed pipe must not turn a failure into a pass.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot print the result"),
            _ => Ok(match check.status() {
                Status::Passed => ExitCode::SUCCESS,
                Status::Failed => FAILED.into(),
                Status::Unknown => {
                    crate::warn("not every recording can be judged, and that is no pass");
                    UNKNOWN.into()
                }
            }),
        }
    }
}
