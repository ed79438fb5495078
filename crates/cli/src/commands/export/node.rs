//! The metrics of every live process that records into one folder.

use super::exposition::Exposition;
use super::prometheus::Job;
use crate::{reading, recordings};
use gpuleak_linux::host;
use gpuleak_recording::notes::Process;
use gpuleak_recording::read::{is_being_written, process_of};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// The name that the user gave the job, or else one for its command and folder.
fn service_of(process: &Process) -> String {
    if process.is_job_named {
        return process.job.clone();
    }
    let command = process.typed_command();
    let mut names = command.iter().filter(|word| !word.starts_with('-')).filter_map(|word| word.rsplit('/').next());
    let name = names.clone().take(2).find(|name| !name.starts_with("python")).or_else(|| names.next());
    let hash = Sha256::digest([&process.folder, command.join("\0").as_str()].join("\0"));
    format!("{}-{:02x}{:02x}{:02x}", name.unwrap_or("program"), hash[0], hash[1], hash[2])
}

/// The file that a live process is writing. A shared folder has only a copy, so follow that to the local original.
fn live_recording(path: PathBuf) -> Option<PathBuf> {
    if is_being_written(&path) {
        return Some(path);
    }
    let process = process_of(&path).ok().filter(|it| it.boot_id == host::boot_id())?;
    let original = PathBuf::from(&process.original);
    (is_being_written(&original) && process_of(&original).ok()?.id == process.id).then_some(original)
}

pub fn render(folder: &Path, own: &[String]) -> String {
    let live: BTreeSet<_> =
        recordings::all_in(folder).unwrap_or_default().into_iter().filter_map(live_recording).collect();
    let services = Mutex::new(BTreeMap::<String, Job>::new());
    let results = reading::each(&Vec::from_iter(live), own, |recording, process| {
        let mut services = services.lock().unwrap_or_else(PoisonError::into_inner);
        services.entry(service_of(&recording.process)).or_default().add(&process);
    });
    // Recordings are private, so another user's cannot be checked for being live, and counts as unreadable.
    let is_closed =
        |path: &PathBuf| std::fs::File::open(path).is_err_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied);
    let closed =
        recordings::all_in(folder).unwrap_or_default().into_iter().filter(|it| it.is_file()).filter(is_closed).count();
    let (mut out, failed) = (Exposition::default(), results.iter().filter(|it| it.is_err()).count());
    out.metric("live_recordings", "Recordings of running processes.", [("", (results.len() - failed) as f64)]);
    out.metric("unreadable_recordings", "Recordings that this user cannot read.", [("", (closed + failed) as f64)]);
    for (id, job) in services.into_inner().unwrap_or_else(PoisonError::into_inner) {
        job.write_as_service(&id, &mut out);
    }
    out.finish()
}
