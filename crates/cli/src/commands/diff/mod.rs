//! `gpuleak diff`.

mod operand;

use crate::{reading, recordings};
use anyhow::{Result, bail};
use gpuleak_cli::diff::{self, Moment, NoSuchMoment, Snapshot};
use gpuleak_cli::views;
use gpuleak_report::model::How;
use operand::Operand;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

const EXAMPLES: &str = "Examples:
  gpuleak diff old-out new-out         the ends of two runs
  gpuleak diff @warm @done             two marks of the newest job
  gpuleak diff run.gpuleak@90s         from 90 s into a run to its end
  gpuleak diff 4121 --wait 30s         a running process, now and in 30 s";

/// Show what grew between two moments, marks or runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    /// A recording, a folder or a process id, optionally with @MARK, @#NUMBER or a time such as @90s
    #[arg(value_name = "A")]
    before: OsString,
    /// The same, or only an @ part for another moment of A [default: A as last recorded]
    #[arg(value_name = "B")]
    after: Option<OsString>,
    /// Read B this long after A, such as 30s or 5min
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// Count this installed package or folder as your own code, so that its lines can be blamed
    #[arg(long, value_name = "PACKAGE or FOLDER", value_delimiter = ',')]
    own: Vec<String>,
}

/// A job at some moments.
struct Reading<const N: usize> {
    snapshots: [Snapshot; N],
    may_be_running: bool,
}

impl Diff {
    pub fn execute(self) -> Result<ExitCode> {
        let [before, after] = self.snapshots()?;
        let diff = diff::Diff::between(&before, &after);
        let text = if self.json { serde_json::to_string(&diff)? } else { views::diff::render(&diff) };
        let mut out = BufWriter::new(io::stdout().lock());
        writeln!(out, "{}", text.trim_end())?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    fn snapshots(&self) -> Result<[Snapshot; 2]> {
        let before = Operand::parse(&self.before)?;
        let after = self.after.as_deref().map(Operand::parse).transpose()?.unwrap_or_default();
        let old_paths = recordings::find(before.source.as_deref())?;
        // Found before the wait: a process id means nothing once its process has ended.
        let new_paths = after.source.as_deref().map_or(Ok(old_paths.clone()), |path| recordings::find(Some(path)))?;
        if self.after.is_none() && before.moment.is_none() && self.wait.is_none() {
            bail!("there is nothing to compare with. Name a second run, a moment such as A@MARK, or --wait 30s");
        }
        if old_paths == new_paths && self.wait.is_none() {
            return Ok(self.read(&old_paths, [before.moment.as_ref(), after.moment.as_ref()])?.snapshots);
        }
        let Reading { snapshots: [old], may_be_running } = self.read(&old_paths, [before.moment.as_ref()])?;
        if let Some(wait) = self.wait {
            if !may_be_running && old_paths == new_paths {
                bail!("{} has ended, so --wait would show nothing. Name a moment, as in @90s", self.before.display());
            }
            crate::warn(&format!("reading again in {}", humantime::format_duration(wait)));
            std::thread::sleep(wait);
        }
        let [new] = self.read(&new_paths, [after.moment.as_ref()])?.snapshots;
        Ok([old, new])
    }

    /// Snapshots at `moments`. A process that lacks one is left out of all, or its whole memory would show as a change.
    fn read<const N: usize>(&self, paths: &[PathBuf], moments: [Option<&Moment>; N]) -> Result<Reading<N>> {
        let sums = Mutex::new(moments.map(|_| Snapshot::default()));
        let outcomes = reading::readable(paths, &self.own, |recording, process| -> Result<How, NoSuchMoment> {
            let taken = moments.iter().map(|&moment| Snapshot::of(recording, &process, moment));
            let taken = taken.collect::<Result<Vec<_>, _>>()?;
            let mut sums = sums.lock().unwrap_or_else(PoisonError::into_inner);
            sums.iter_mut().zip(taken).for_each(|(sum, snapshot)| sum.merge(snapshot));
            Ok(process.end.how)
        })?;
        let lacking: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        match lacking.first() {
            Some(reason) if lacking.len() == outcomes.len() => bail!("{reason}"),
            Some(reason) => {
                crate::warn(&format!("warning: left out {} of {} processes: {reason}", lacking.len(), outcomes.len()));
            }
            None => {}
        }
        Ok(Reading {
            snapshots: sums.into_inner().unwrap_or_else(PoisonError::into_inner),
            may_be_running: outcomes.iter().any(|outcome| matches!(outcome, Ok(How::Running | How::Unknown))),
        })
    }
}
