//! The recordings that running processes have mapped.

use gpuleak_linux::proc::{self, Stat};
use gpuleak_recording::EXTENSION;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// A process and its descendants, each after its parent.
pub fn with_descendants(pid: u32) -> Vec<u32> {
    let mut children = HashMap::<u32, Vec<u32>>::new();
    for child in proc::pids().into_iter().flatten().filter_map(|pid| Stat::read(&proc::folder_of(pid))) {
        children.entry(child.parent).or_default().push(child.pid);
    }
    let (mut family, mut waiting) = (Vec::new(), vec![pid]);
    while let Some(member) = waiting.pop() {
        waiting.extend(children.remove(&member).unwrap_or_default());
        family.push(member);
    }
    family
}

/// The recording that a process is writing.
pub fn mapped_by(pid: u32) -> Option<PathBuf> {
    let mut paths = proc::mappings(proc::folder_of(pid)).into_iter().map(|mapping| mapping.path);
    let path = paths.find(|path| path.extension() == Some(EXTENSION.as_ref()))?;
    // A process in a container has its own view of the files.
    let mounts = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
    let is_elsewhere = mounts(&pid.to_string()) != mounts("self");
    Some(if is_elsewhere { Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?) } else { path })
}

/// The recordings that a process and all its descendants are writing.
pub fn recordings_under(pid: u32) -> Vec<PathBuf> {
    with_descendants(pid).into_iter().filter_map(mapped_by).collect()
}
