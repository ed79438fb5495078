//! Finding the recordings that an argument means.

use crate::{running, runs};
use anyhow::{Context, Result, bail};
use gpuleak_recording::read::{Head, head_of};
use gpuleak_recording::{EXTENSION, folders};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

type Run = Vec<(Head, PathBuf)>;

/// Where recordings go unless told otherwise.
pub fn default_folder() -> PathBuf {
    folders::setting("GPULEAK_DIR").unwrap_or(folders::DEFAULT.into())
}

/// Every recording in a folder.
pub fn all_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension() == Some(EXTENSION.as_ref()))
        .collect();
    paths.sort();
    if paths.is_empty() {
        bail!("{} holds no recording. A program leaves one only if it uses CUDA under `gpuleak run`", folder.display());
    }
    Ok(paths)
}

/// A folder's runs, oldest first, and the recordings that do not say which run they are of.
fn sort_out(folder: &Path) -> Result<(Vec<Run>, Vec<PathBuf>)> {
    let (mut readable, mut unreadable) = (Vec::new(), Vec::new());
    for path in all_in(folder)? {
        match head_of(&path) {
            Ok(head) if head.process.pid != 0 => readable.push((head, path)),
            _ => unreadable.push(path),
        }
    }
    Ok((runs::group(readable), unreadable))
}

fn paths_of(run: Run) -> Vec<PathBuf> {
    run.into_iter().map(|(_, path)| path).collect()
}

/// The folder's recordings by run, oldest first. One that cannot be placed is a run of its own, before the others.
pub fn jobs_in(folder: &Path) -> Result<Vec<Vec<PathBuf>>> {
    let (runs, unreadable) = sort_out(folder)?;
    Ok(unreadable.into_iter().map(|path| vec![path]).chain(runs.into_iter().map(paths_of)).collect())
}

/// The recordings of the run that started last, and any that cannot be placed.
fn newest_job_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut runs, unreadable) = sort_out(folder)?;
    Ok([paths_of(runs.pop().unwrap_or_default()), unreadable].concat())
}

/// The recordings of the run that the one at `path` belongs to.
pub fn job_of(path: &Path) -> Result<Vec<PathBuf>> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let is_there = |run: &Vec<PathBuf>| run.iter().any(|member| member.file_name() == path.file_name());
    Ok(jobs_in(folder)?.into_iter().find(is_there).unwrap_or_else(|| vec![path.into()]))
}

/// The recordings of a process and its descendants: those that are running, and those of their run that have ended.
fn of_process(pid: u32) -> Result<Vec<PathBuf>> {
    let mut found = running::recordings_under(pid);
    let live_ids: HashSet<_> = found.iter().filter_map(|path| Some(head_of(path).ok()?.process.id)).collect();
    let folder = found.first().and_then(|path| path.parent()).map_or_else(default_folder, Path::to_owned);
    let is_family = |head: &Head| head.process.pid == pid || head.process.ancestor_pids.contains(&pid);
    let is_live = |head: &Head| live_ids.contains(&head.process.id);
    let is_meant =
        |run: &Run| run.iter().any(|(head, _)| if found.is_empty() { is_family(head) } else { is_live(head) });
    let mut run = sort_out(&folder).unwrap_or_default().0.into_iter().rfind(is_meant).unwrap_or_default();
    run.retain(|(head, _)| is_family(head) && !is_live(head));
    found.extend(paths_of(run));
    if found.is_empty() {
        bail!(
            "process {pid} and its children have no recording. They must be yours, be started under gpuleak and have used CUDA"
        );
    }
    Ok(found)
}

/// The recordings that `target` means: a file, a process with its children, or the newest job in a folder.
pub fn find(target: Option<&Path>) -> Result<Vec<PathBuf>> {
    let path = target.map_or_else(default_folder, Path::to_owned);
    match path.to_str().and_then(|text| text.parse().ok()) {
        _ if path.is_dir() => newest_job_in(&path),
        _ if path.exists() => Ok(vec![path]),
        Some(pid) => of_process(pid),
        None => bail!("{} does not exist. Name a recording, its folder or a process id", path.display()),
    }
}
