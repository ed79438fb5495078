//! The files that the reporter leaves.

use crate::model::Report;
use crate::views::{full, json};
use gpuleak_linux::files::Draft;
use gpuleak_recording::read::{Recording, open_regular, process_of};
use gpuleak_recording::{folders, names_in, signposts};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Writes the `.txt` and `.json` beside the recording at `path`.
pub fn write_reports(path: &Path, report: &Report) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    Draft::write(folder, |out| out.write_all(full::render(report).as_bytes()))?.replace(&path.with_extension("txt"))?;
    Draft::write(folder, |out| json::write(report, out))?.replace(&path.with_extension("json"))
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
pub fn lock_publishing(original: &Path) -> Option<File> {
    let lock = original.exists().then(|| open_or_create(&original.with_extension("lock")))??;
    lock.lock().ok().map(|()| lock)
}

fn stem_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The copy that was published before, if any. Another container may have taken the first names.
pub fn copy_in(folder: &Path, original: &Path, process_id: u64) -> Option<PathBuf> {
    /// How many missing names to search past: files with earlier names may have been removed since ours was made.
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
    let draft = Draft::write(folder, |out| recording.write_copy(out))?;
    if let Some(earlier) = copy_in(folder, original, recording.process.id) {
        return draft.replace(&earlier).map(|()| earlier);
    }
    for name in names_in(folder, &stem_of(original)) {
        if draft.take_if_free(&name)? {
            return Ok(name);
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
