//! `gpuleak report`.

use crate::{reading, recordings};
use gpuleak_report::model;
use gpuleak_report::views::{full, json};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Report on a recording, a running process, or the newest job in a folder
#[derive(clap::Args)]
pub struct Report {
    /// A recording, a folder or a process id [default: GPULEAK_DIR, or gpuleak-out]
    #[arg(value_name = "PATH or PID")]
    target: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// Count this installed package or folder as your own code, so that its lines can be blamed
    #[arg(long, value_name = "PACKAGE or FOLDER", value_delimiter = ',')]
    own: Vec<String>,
}

impl Report {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let paths = recordings::find(self.target.as_deref())?;
        let report = model::Report::new(reading::readable(&paths, &self.own, |_, process| process)?);
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            json::write(&report, &mut out)?;
        } else {
            out.write_all(full::render(&report).as_bytes())?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
