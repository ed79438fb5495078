//! The files that the reporter leaves. Each is private and appears by renaming, so a reader never sees half of one and a
//! planted link is never followed.

use crate::model::Report;
use crate::views::{full, json};
use gpuleak_recording::read::{Recording, open_regular, process_of};
use gpuleak_recording::{folders, names_in, signposts};
use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A finished file under a passing name. It is removed when dropped.
struct Draft(PathBuf);

impl Draft {
    fn in_folder(folder: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Self> {
        // Process ids repeat between the hosts that share a folder.
        let path = folder.join(format!(".{:016x}.draft", RandomState::new().hash_one(std::process::id())));
        let mut out = BufWriter::new(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?);
        let draft = Self(path);
        write(&mut out)?;
        out.flush()?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Writes the `.txt` and `.json` beside the recording at `path`.
pub fn write_reports(path: &Path, report: &Report) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let text = Draft::in_folder(folder, |out| out.write_all(full::render(report).as_bytes()))?;
    fs::rename(&text.0, path.with_extension("txt"))?;
    fs::rename(&Draft::in_folder(folder, |out| json::write(report, out))?.0, path.with_extension("json"))
}

/// Removes a recording and its reports.
pub fn remove_all(path: &Path) {
    let beside = ["txt", "json", "lock", signposts::MEANT_FOR].map(|extension| path.with_extension(extension));
    for file in beside.into_iter().chain([path.into()]) {
        let _ = fs::remove_file(file);
    }
}

fn open_or_create(path: &Path) -> Option<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).ok().or_else(|| open_regular(path).ok())
}

/// Waits until no other reporter is publishing `original`. One may be stuck on a slow server when the next starts.
pub fn take_turn(original: &Path) -> Option<File> {
    let lock = original.exists().then(|| open_or_create(&original.with_extension("lock")))??;
    lock.lock().ok().map(|()| lock)
}

fn stem_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The copy that was published before, if any. Another container may have taken the first names.
pub fn copy_in(folder: &Path, original: &Path, process_id: u64) -> Option<PathBuf> {
    /// Names that others have given up may lie before ours.
    const GAPS: usize = 16;
    let (stem, mut gaps) = (stem_of(original), 0);
    let mut near = names_in(folder, &stem).take_while(|name| {
        gaps += usize::from(name.symlink_metadata().is_err());
        gaps <= GAPS
    });
    near.find(|name| process_of(name).is_ok_and(|process| process.id == process_id))
}

/// Puts a copy of the recording in a shared folder, and returns its path.
pub fn publish_copy(folder: &Path, original: &Path, recording: &Recording) -> io::Result<PathBuf> {
    folders::create_again(folder)?;
    let draft = Draft::in_folder(folder, |out| recording.write_copy(out))?;
    if let Some(earlier) = copy_in(folder, original, recording.process.id) {
        return fs::rename(&draft.0, &earlier).map(|()| earlier);
    }
    for name in names_in(folder, &stem_of(original)) {
        // A link takes a name only if it is free, also on NFS. Some file systems have no links.
        match fs::hard_link(&draft.0, &name) {
            Ok(()) => return Ok(name),
            Err(_) if name.symlink_metadata().is_ok() => {}
            Err(_) => return fs::rename(&draft.0, &name).map(|()| name),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
