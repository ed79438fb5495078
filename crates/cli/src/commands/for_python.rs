//! `gpuleak for-python`: the texts that the Python package shows. A hidden command, with no stable interface.

use crate::reading;
use anyhow::{Context, ensure};
use gpuleak_cli::left_behind;
use gpuleak_cli::views::held;
use gpuleak_report::symbols::Symbolizer;
use gpuleak_report::views::summary;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Clone, clap::ValueEnum)]
enum Question {
    Summary,
    /// The summary, if the program has run out of memory and not recovered
    OutOfMemory,
    HeldNow,
    /// Takes each site's change in bytes from stdin, as a JSON object
    LeftBehind,
}

#[derive(clap::Args)]
pub struct ForPython {
    question: Question,
    recording: PathBuf,
}

impl ForPython {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let (recording, process) = reading::one(&self.recording, &mut Symbolizer::default(), &[])?;
        let text = match self.question {
            Question::OutOfMemory if !process.verdict.is_out_of_memory() => String::new(),
            Question::Summary | Question::OutOfMemory => summary::render(&process, None),
            Question::HeldNow => held::now(&process, ""),
            Question::LeftBehind => {
                ensure!(
                    !recording.is_incomplete(),
                    "the recording is incomplete, so it cannot tell what was left behind"
                );
                let changes = serde_json::from_reader(io::stdin().lock()).context("cannot read the changes")?;
                held::left_behind(left_behind::find(&process, &changes))
            }
        };
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
