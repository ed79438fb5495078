//! Finding an earlier run of the same command that ran out of memory.

use crate::recordings;
use gpuleak_recording::notes::{EarlierFailure, Process};
use gpuleak_recording::read::{Recording, process_of};
use gpuleak_report::unrecovered_error;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

/// A launcher's worker has other words before the script, so only the script and what follows it are compared.
fn is_run_of(process: &Process, command: &[String]) -> bool {
    let (own, name) =
        (process.typed_command(), |words: &[String]| Some(Path::new(words.first()?).file_name()?.to_owned()));
    let is_same = match own.iter().position(|word| word.ends_with(".py") || word == "-m") {
        Some(script) => command.ends_with(&own[script..]),
        None => name(own) == name(command) && own.get(1..) == command.get(1..),
    };
    is_same && std::env::current_dir().is_ok_and(|here| here == Path::new(&process.folder))
}

/// The out-of-memory failure, if any, of the newest ordinary run of `command` in the output folder.
pub fn failure_of(command: &[OsString], timeout: Duration) -> Option<EarlierFailure> {
    let command = gpuleak_secrets::mask_command(command.iter().map(|word| word.to_string_lossy()));
    let plain_recordings = |job: Vec<std::path::PathBuf>| {
        let own = job.into_iter().filter(|path| process_of(path).is_ok_and(|it| is_run_of(&it, &command)));
        own.filter_map(|path| Recording::open(&path).ok()).filter(|it| it.notes.fit.is_none()).collect::<Vec<_>>()
    };
    let jobs = recordings::jobs_in(&recordings::default_folder()).ok()?;
    let newest = jobs.into_iter().rev().map(plain_recordings).find(|job| !job.is_empty())?;
    let error = newest.iter().filter_map(unrecovered_error).max_by_key(|error| error.steps.count)?;
    let seconds = error.elapsed_ms.div_ceil(1000);
    Some(EarlierFailure { steps: error.steps.count, seconds, is_in_reach: seconds < timeout.as_secs() })
}
