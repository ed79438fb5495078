//! Finding the recordings that an argument means.

use anyhow::{Context, Result, bail};
use gpuleak_recording::EXTENSION;
use gpuleak_recording::read::process_of;
use std::path::{Path, PathBuf};

/// Where recordings go unless told otherwise.
pub fn default_folder() -> PathBuf {
    std::env::var_os("GPULEAK_DIR").filter(|folder| !folder.is_empty()).unwrap_or("gpuleak-out".into()).into()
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

/// The recordings of the job that started last, and any whose job cannot be read.
fn newest_job_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let all: Vec<_> = all_in(folder)?.into_iter().map(|path| (process_of(&path).ok(), path)).collect();
    let newest = all.iter().filter_map(|(process, _)| process.clone()).max_by_key(|process| process.started_unix_ms);
    let job = newest.map(|process| process.job);
    Ok(all
        .into_iter()
        .filter(|(process, _)| process.as_ref().is_none_or(|process| Some(&process.job) == job.as_ref()))
        .map(|(_, path)| path)
        .collect())
}

/// The recording that a running process has mapped, or else that a process with its id left in the default folder.
fn of_process(pid: u32) -> Result<Vec<PathBuf>> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mapped = maps
        .lines()
        .filter(|line| line.ends_with(&format!(".{EXTENSION}")))
        .find_map(|line| Some(&line[line.find('/')?..]));
    if let Some(path) = mapped {
        return Ok(vec![path.into()]);
    }
    let mut left = all_in(&default_folder()).unwrap_or_default();
    left.retain(|path| process_of(path).is_ok_and(|process| process.pid == pid));
    if left.is_empty() {
        bail!("process {pid} has no recording. It must be yours, be started under gpuleak and have used CUDA");
    }
    Ok(left)
}

/// The recordings that `target` means: a file, a process, or the newest job in a folder.
pub fn find(target: Option<&Path>) -> Result<Vec<PathBuf>> {
    let path = target.map_or_else(default_folder, Path::to_owned);
    match path.to_str().and_then(|text| text.parse().ok()) {
        _ if path.is_dir() => newest_job_in(&path),
        _ if path.exists() => Ok(vec![path]),
        Some(pid) => of_process(pid),
        None => bail!("{} does not exist. Name a recording, its folder or a process id", path.display()),
    }
}
