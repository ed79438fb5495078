//! The reporter's job: write the report files, and choose the text for stderr that suits the occasion.

mod files;

pub use files::publish_copy;

use crate::model::{How, Process, Report};
use crate::symbols::Symbolizer;
use crate::views::{colour, one_line, summary};
use crate::words::printable;
use crate::{diagnose, report_on};
use gpuleak_linux::host;
use gpuleak_recording::read::{Error, Recording, process_of};
use gpuleak_recording::request::{Delivery, Occasion};
use std::io;
use std::path::Path;

fn line(text: String) -> String {
    printable(&format!("gpuleak: {text}")) + "\n"
}

fn coloured(text: String, process: &Process) -> String {
    colour::with_headline(text, process.verdict, &io::stderr())
}

/// The text for stderr, shortened on ranks above 0 so that a job's log does not repeat a report a thousand times.
fn for_its_rank(process: &Process, full_report: Option<&str>) -> String {
    let text = match process.rank {
        None | Some(0) => summary::render(process, full_report),
        _ if process.verdict.is_out_of_memory() => summary::render(process, full_report),
        _ if process.has_problem() => one_line::problem(process, full_report),
        _ => String::new(),
    };
    coloured(text, process)
}

/// Writes the reports beside `path`, and returns how to tell the user where they are.
pub fn leave_reports(path: &Path, mut process: Process) -> (Report, String) {
    process.recording = path.to_string_lossy().into_owned();
    let mut report = report_on(vec![process]);
    report.cut_small_stacks();
    let (text_path, folder) = (path.with_extension("txt"), &report.processes[0].folder);
    let whereabouts = match files::write_reports(path, &report) {
        Ok(()) => text_path.strip_prefix(folder).unwrap_or(&text_path).display().to_string(),
        Err(error) => format!("not written ({error}). Run: gpuleak report {}", path.display()),
    };
    (report, whereabouts)
}

/// Leaves the files of a whole report, and returns the text for stderr.
fn report_in_full(
    original: &Path,
    recording: &Recording,
    process: Process,
    occasion: Occasion,
    delivery: &Delivery,
) -> String {
    let is_uneventful_end = occasion != Occasion::Request && !process.has_problem();
    let shared = delivery.published_in.as_deref();
    let mut text = String::new();
    let say = |process: &Process, full_report: Option<&str>| match occasion {
        Occasion::Request => coloured(summary::render(process, full_report), process),
        Occasion::End if !(is_uneventful_end && delivery.is_quiet) => for_its_rank(process, full_report),
        _ => String::new(),
    };
    // A deleted recording's path may belong to another recording by now.
    let own_original = Some(original).filter(|_| !delivery.is_deleted);
    if is_uneventful_end && delivery.keeps_only_problems {
        let copy = shared.and_then(|folder| files::copy_in(folder, original, recording.process.id));
        copy.as_deref().into_iter().chain(own_original).for_each(files::remove_all);
        return say(&process, None);
    }
    let copy = shared.and_then(|folder| {
        let complain = |error: &io::Error| {
            let (folder, original) = (folder.display(), original.display());
            let fate = if delivery.is_deleted { "is lost".into() } else { format!("stays at {original}") };
            text = line(format!(
                "cannot write to {folder}: {error}; the recording {fate}. Set GPULEAK_DIR to a writable folder."
            ));
        };
        files::publish_copy(folder, original, recording).inspect_err(complain).ok()
    });
    if let Some(copy) = &copy {
        own_original.filter(|_| occasion == Occasion::End).into_iter().for_each(files::remove_all);
        if delivery.is_deleted && occasion != Occasion::FilesOnly {
            text = line(format!("the recording was deleted during the run, and is restored as {}.", copy.display()));
        }
    }
    let (report, whereabouts) = leave_reports(copy.as_deref().unwrap_or(original), process);
    text + &say(&report.processes[0], Some(&whereabouts))
}

/// The text for stderr, and whether the recording shows the problem that a check or warning is about.
fn respond(path: &Path, recording: &Recording, occasion: Occasion, delivery: &Delivery) -> (String, bool) {
    let diagnosed = || diagnose(recording, path, &mut Symbolizer::default(), &[]);
    // A failure to publish is ignored here and reported at the end, when it matters.
    let publish = || delivery.published_in.as_deref().map(|folder| files::publish_copy(folder, path, recording));
    match occasion {
        Occasion::End | Occasion::Request | Occasion::FilesOnly => {
            (report_in_full(path, recording, diagnosed(), occasion, delivery), false)
        }
        Occasion::Interval => (one_line::status(&diagnosed()), false),
        Occasion::Copy | Occasion::CopyIfMissing => {
            publish();
            (String::new(), false)
        }
        Occasion::LeakCheck | Occasion::LeakWarning | Occasion::FirstError => {
            let process = diagnosed();
            let is_found = process.end.how == How::Running
                && if occasion == Occasion::FirstError {
                    process.verdict.is_out_of_memory()
                } else {
                    process.deserves_leak_warning()
                };
            if !is_found || occasion == Occasion::LeakCheck {
                return (String::new(), is_found);
            }
            // The warning may have no stderr to go to, so write the report files too.
            let warning = for_its_rank(&process, None);
            leave_reports(publish().and_then(Result::ok).as_deref().unwrap_or(path), process);
            (warning, true)
        }
    }
}

/// Reads the recording from stdin, where the watched process sends it if its file was deleted.
fn from_stdin() -> Result<Recording, Error> {
    let mut recording = Recording::read(io::stdin().lock())?;
    (recording.has_writer, recording.maker) = (true, Some(host::user_id()));
    Ok(recording)
}

/// Reports on the recording at `path`. Returns the text for stderr, failures included, and whether the recording shows
/// the problem that a check or warning is about. The files are in place by then.
pub fn announce(path: &Path, occasion: Occasion, delivery: &Delivery) -> (String, bool) {
    let copy = || files::copy_in(delivery.published_in.as_ref()?, path, process_of(path).ok()?.id);
    if occasion == Occasion::CopyIfMissing && copy().is_some() {
        return (String::new(), false);
    }
    let _lock = delivery.published_in.as_ref().and_then(|_| files::lock_publishing(path));
    let published_in =
        delivery.published_in.clone().or(path.parent().filter(|_| delivery.is_deleted).map(Path::to_owned));
    let opened = if delivery.is_deleted { from_stdin() } else { Recording::open(path) };
    match (opened, occasion) {
        (Ok(recording), _) => respond(path, &recording, occasion, &Delivery { published_in, ..*delivery }),
        (Err(error), Occasion::End | Occasion::Request) => {
            (line(format!("cannot read {}: {error}.", path.display())), false)
        }
        (Err(_), _) => (String::new(), false),
    }
}
