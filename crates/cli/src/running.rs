//! The recordings that running processes have mapped.

use gpuleak_recording::EXTENSION;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn parent_of(pid: u32) -> Option<u32> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

fn with_descendants(pid: u32) -> Vec<u32> {
    let mut children = HashMap::<u32, Vec<u32>>::new();
    let entries = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    for child in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        children.entry(parent_of(child).unwrap_or(0)).or_default().push(child);
    }
    let (mut family, mut waiting) = (Vec::new(), vec![pid]);
    while let Some(member) = waiting.pop() {
        waiting.extend(children.remove(&member).unwrap_or_default());
        family.push(member);
    }
    family
}

fn mapped_by(pid: u32) -> Option<PathBuf> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    let path_in =
        |line: &[u8]| Some(PathBuf::from(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..])));
    let path = maps
        .split(|&byte| byte == b'\n')
        .filter_map(path_in)
        .find(|path| path.extension() == Some(EXTENSION.as_ref()))?;
    // A process in a container has its own view of the files.
    let mounts = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
    let is_elsewhere = mounts(&pid.to_string()) != mounts("self");
    Some(if is_elsewhere { Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?) } else { path })
}

/// Those of a process and of all its descendants.
pub fn recordings_under(pid: u32) -> Vec<PathBuf> {
    with_descendants(pid).into_iter().filter_map(mapped_by).collect()
}
