//! The reporter's job: write the `.txt` and `.json` beside a recording, and print the summary.

use crate::diagnosis::diagnose;
use crate::model::Report;
use crate::symbols::Symbolizer;
use crate::views::{full, json, summary, words::printable};
use gpuleak_recording::read::Recording;
use std::ffi::CStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Why the watched process started the reporter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It is ending.
    End,
    /// Someone sent the request signal.
    Request,
    /// The summary is out already, but the files need a correction.
    FilesOnly,
}

impl Occasion {
    /// The reporter's argument.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::End => c"end",
            Self::Request => c"request",
            Self::FilesOnly => c"files-only",
        }
    }

    /// The reverse of [`Self::name`].
    pub fn named(name: &CStr) -> Option<Self> {
        [Self::End, Self::Request, Self::FilesOnly].into_iter().find(|occasion| occasion.name() == name)
    }
}

/// Writes a private file by renaming, so that a reader never sees half of it and a planted link is never followed.
fn publish(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.draft", std::process::id()));
    let mut out = BufWriter::new(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?);
    let published = write(&mut out).and_then(|()| out.flush()).and_then(|()| fs::rename(&draft, path));
    published.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// The summary for stderr.
fn report_on(path: &Path, recording: &Recording) -> String {
    let report = Report::new(vec![diagnose(recording, path, &mut Symbolizer::default(), &[])]);
    let text_path = path.with_extension("txt");
    let published = publish(&text_path, |out| out.write_all(full::render(&report).as_bytes()))
        .and_then(|()| publish(&path.with_extension("json"), |out| json::write(&report, out)));
    let full_report = match published {
        Ok(()) => text_path.strip_prefix(&recording.process.folder).unwrap_or(&text_path).display().to_string(),
        Err(error) => format!("not written ({error}). Run: gpuleak report {}", path.display()),
    };
    report.processes.iter().map(|process| summary::render(process, Some(&full_report))).collect()
}

/// Reports on the recording at `path`. Failures are printed, since nobody is there to be told of them.
pub fn announce(path: &Path, occasion: Occasion) {
    let text = match Recording::open(path) {
        Ok(recording) => report_on(path, &recording),
        Err(error) => printable(&format!("gpuleak: cannot read {}: {error}.", path.display())) + "\n",
    };
    if occasion != Occasion::FilesOnly {
        // One write, so that the reports of several processes do not interleave.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
