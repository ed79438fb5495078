//! The reporter's job: write the `.txt` and `.json` beside a recording, and print the summary.

use crate::diagnosis::diagnose;
use crate::model::{Confidence, How, Process, Report, Verdict};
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
    /// Memory has grown while it runs. Says nothing.
    LeakCheck,
    /// The last check found a leak. Warns if this one agrees.
    LeakWarning,
    /// It ran out of memory a moment ago, and is still running. Warns unless it has recovered.
    FirstError,
}

impl Occasion {
    /// The reporter's argument.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::End => c"end",
            Self::Request => c"request",
            Self::FilesOnly => c"files-only",
            Self::LeakCheck => c"leak-check",
            Self::LeakWarning => c"leak-warning",
            Self::FirstError => c"first-error",
        }
    }

    /// The reverse of [`Self::name`].
    pub fn named(name: &CStr) -> Option<Self> {
        [Self::End, Self::Request, Self::FilesOnly, Self::LeakCheck, Self::LeakWarning, Self::FirstError]
            .into_iter()
            .find(|occasion| occasion.name() == name)
    }
}

/// Writes a private file by renaming, so that a reader never sees half of it and a planted link is never followed.
fn publish(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.draft", std::process::id()));
    let mut out = BufWriter::new(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?);
    let published = write(&mut out).and_then(|()| out.flush()).and_then(|()| fs::rename(&draft, path));
    published.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Writes the files, and returns the summary for stderr.
fn report_on(path: &Path, process: Process) -> String {
    let folder = process.folder.clone();
    let report = Report::new(vec![process]);
    let text_path = path.with_extension("txt");
    let published = publish(&text_path, |out| out.write_all(full::render(&report).as_bytes()))
        .and_then(|()| publish(&path.with_extension("json"), |out| json::write(&report, out)));
    let full_report = match published {
        Ok(()) => text_path.strip_prefix(folder).unwrap_or(&text_path).display().to_string(),
        Err(error) => format!("not written ({error}). Run: gpuleak report {}", path.display()),
    };
    report.processes.iter().map(|process| summary::render(process, Some(&full_report))).collect()
}

/// Reports on the recording at `path`, and says whether it shows the problem that a check or warning is about. Failures
/// are printed, since nobody is there to be told of them.
pub fn announce(path: &Path, occasion: Occasion) -> bool {
    let process = Recording::open(path).map(|recording| diagnose(&recording, path, &mut Symbolizer::default(), &[]));
    let is_found = process.as_ref().is_ok_and(|process| {
        let is_certain_leak = process.verdict == Verdict::Leak && process.confidence == Confidence::High;
        process.end.how == How::Running
            && if occasion == Occasion::FirstError { process.verdict.is_out_of_memory() } else { is_certain_leak }
    });
    let text = match (occasion, process) {
        (Occasion::End | Occasion::Request, Ok(process)) => report_on(path, process),
        (Occasion::End | Occasion::Request, Err(error)) => {
            printable(&format!("gpuleak: cannot read {}: {error}.", path.display())) + "\n"
        }
        (Occasion::FilesOnly, Ok(process)) => {
            report_on(path, process);
            String::new()
        }
        (Occasion::LeakWarning | Occasion::FirstError, Ok(process)) if is_found => summary::render(&process, None),
        _ => String::new(),
    };
    // One write, so that the reports of several processes do not interleave.
    let _ = io::stderr().write_all(text.as_bytes());
    is_found
}
