//! `gpuleak ls`.

use crate::{reading, recordings};
use gpuleak_cli::views::listing::{self, Row};
use std::io::{self, BufWriter, Write};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::process::ExitCode;

/// List the jobs in a folder, oldest first, with their verdicts and peaks
#[derive(clap::Args)]
pub struct Ls {
    /// A folder of recordings [default: GPULEAK_DIR, or gpuleak-out]
    folder: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

fn local_time(unix_ms: u64) -> Option<String> {
    let (seconds, mut time) = ((unix_ms / 1000).try_into().ok()?, MaybeUninit::uninit());
    // SAFETY: both pointers are valid, and the result is null or the filled-in `time`.
    let time = unsafe { libc::localtime_r(&seconds, time.as_mut_ptr()).as_ref() }?;
    let date = format!("{}-{:02}-{:02}", time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    Some(format!("{date} {:02}:{:02}:{:02}", time.tm_hour, time.tm_min, time.tm_sec))
}

/// One row for each job. All are read together, so that they share threads and symbol tables.
fn rows_of(jobs: &[Vec<PathBuf>]) -> Vec<Row> {
    let paths = jobs.concat();
    let read = reading::each(&paths, &[], |_, process| Row::of(process));
    let mut processes = read.into_iter().zip(&paths).map(|(row, path)| {
        row.unwrap_or_else(|error| {
            crate::warn(&format!("warning: {error:#}"));
            Row::unreadable(path)
        })
    });
    jobs.iter().filter_map(|job| Row::of_job(processes.by_ref().take(job.len()).collect())).collect()
}

impl Ls {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let jobs = rows_of(&recordings::jobs_in(&self.folder.unwrap_or_else(recordings::default_folder))?);
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            listing::write_json(&jobs, &mut out)?;
        } else {
            out.write_all(listing::render(&jobs, local_time).as_bytes())?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
