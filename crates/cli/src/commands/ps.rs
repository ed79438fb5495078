//! `gpuleak ps`.

use crate::card_holders::{self, text};
use anyhow::Context;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// List what holds each card's memory, and how to free what is stuck. It kills nothing
#[derive(clap::Args)]
pub struct Ps {
    /// One more folder in which to look for the holders' recordings
    folder: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

impl Ps {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        if let Some(folder) = &self.folder {
            folder.read_dir().with_context(|| {
                format!("name a folder of recordings, or nothing: cannot list {}", folder.display())
            })?;
        }
        let survey = card_holders::survey(self.folder)?;
        let output = if self.json { serde_json::to_string(&survey)? + "\n" } else { text::render(&survey) };
        io::stdout().write_all(output.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
