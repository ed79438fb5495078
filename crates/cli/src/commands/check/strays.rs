//! Recordings that belong with a folder's but lie elsewhere on this machine: in a temporary folder, because this one
//! was full or unwritable, or under another working folder, because the process started there.

use crate::{recordings, runs};
use gpuleak_recording::read::{Head, head_of};
use gpuleak_recording::{folders, signposts};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

struct Candidate {
    path: PathBuf,
    head: Head,
    /// The folder that its process meant to record into.
    folder: PathBuf,
}

/// The recordings elsewhere that may have been meant for `checked`. A folder with another name was chosen on purpose.
fn candidates(checked: &Path) -> Vec<Candidate> {
    let candidate = |path: PathBuf| {
        let wanted = signposts::meant_for(&path).or_else(|| path.parent().map(Path::to_owned))?;
        let folder = wanted.canonicalize().unwrap_or(wanted);
        let is_namesake = folder.file_name() == checked.file_name() || folder.ends_with(folders::DEFAULT);
        Some(Candidate { head: is_namesake.then(|| head_of(&path).ok())??, path, folder })
    };
    let others = signposts::listed_folders().into_iter().filter(|folder| folder != checked);
    others.flat_map(|folder| recordings::all_in(&folder).unwrap_or_default()).filter_map(candidate).collect()
}

/// When the folder was made. Deleting it is how a user puts earlier runs aside.
fn made_unix_ms(folder: &Path, own: &[Head]) -> u64 {
    let born = folder.metadata().and_then(|it| it.created()).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let first_began = own.iter().map(|head| head.process.began_unix_ms).min().unwrap_or(0);
    born.map_or(first_began, |born| first_began.min(born.as_millis() as u64))
}

/// The ids of the candidates that are in one run with any of `own`.
fn in_the_same_runs(own: &[Head], candidates: &[Candidate]) -> HashSet<u64> {
    let all = own.iter().map(|head| (head.clone(), true)).chain(candidates.iter().map(|it| (it.head.clone(), false)));
    let shared = runs::group(all.collect()).into_iter().filter(|run| run.iter().any(|&(_, is_own)| is_own));
    shared.flatten().map(|(head, _)| head.process.id).collect()
}

/// The strays of `folder`, which itself holds the recordings at `paths`.
pub fn of(folder: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let own: Vec<_> = paths.iter().filter_map(|path| head_of(path).ok()).collect();
    let (made_unix_ms, launches) = (made_unix_ms(&folder, &own), own.iter().map(|head| head.process.launch));
    let launches: HashSet<_> = launches.filter(|&launch| launch != 0).collect();
    let is_launched_together = |other: &Candidate| launches.contains(&other.head.process.launch);
    let mut candidates = candidates(&folder);
    candidates.retain(|other| is_launched_together(other) || other.head.last_seen_unix_ms >= made_unix_ms);
    let in_the_same_runs = in_the_same_runs(&own, &candidates);
    // A script's later step has the same job id. It must have started in this project, or it is another project's.
    let is_later_step = |other: &Candidate| {
        let process = &other.head.process;
        own.iter().any(|head| head.process.job == process.job)
            && folder.parent().is_some_and(|project| Path::new(&process.folder).starts_with(project))
    };
    let belongs = |other: &Candidate| {
        other.folder == folder
            || is_launched_together(other)
            || in_the_same_runs.contains(&other.head.process.id)
            || is_later_step(other)
    };
    // A published copy and its original are one recording.
    let mut seen: HashSet<_> = own.iter().map(|head| head.process.id).collect();
    candidates
        .into_iter()
        .filter(|other| belongs(other) && seen.insert(other.head.process.id))
        .map(|it| it.path)
        .collect()
}
