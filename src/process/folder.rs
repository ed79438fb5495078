//! Choosing where the recording lies.

use super::identity;
use super::settings::Settings;
use super::stderr::say;
use gpuleak_recording::host;
use gpuleak_recording::mounts::Mounts;
use gpuleak_recording::notes::Process;
use gpuleak_recording::write::Writer;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

fn create_in(folder: &Path, process: &Process) -> io::Result<Writer> {
    std::fs::create_dir_all(folder)?;
    let stem = identity::file_stem(process);
    let mut attempts = gpuleak_recording::names_in(folder, &stem).map(|path| Writer::create(&path, process.clone()));
    let is_taken =
        |attempt: &io::Result<_>| attempt.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists);
    attempts.find(|attempt| !is_taken(attempt)).unwrap_or(Err(io::ErrorKind::AlreadyExists.into()))
}

/// This user's own folder under `parent`, where anyone could have planted a link.
fn private_folder_in(parent: &Path) -> io::Result<PathBuf> {
    let user = host::user_id();
    let folder = parent.join(format!("gpuleak-{user}"));
    let _ = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    let metadata = folder.symlink_metadata()?;
    if metadata.is_dir() && metadata.uid() == user { Ok(folder) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// Creates the recording. If `GPULEAK_DIR` is remote, that is a local file, and the second value says where copies go.
pub fn create_recording(settings: &Settings, start: &Path, process: &Process) -> Option<(Writer, Option<PathBuf>)> {
    let (mounts, wanted) = (Mounts::read(), start.join(&settings.folder));
    let in_temporary_folder = || {
        let parents = [start.join(std::env::temp_dir()), "/tmp".into(), "/dev/shm".into()];
        let mut local = parents.iter().filter(|parent| !mounts.is_remote(parent));
        local.find_map(|parent| create_in(&private_folder_in(parent).ok()?, process).ok())
    };
    let (name, folder, published) = match settings.local_folder.as_ref().map(|local| start.join(local)) {
        Some(local) if local != wanted => ("GPULEAK_LOCAL_DIR", local, Some(wanted)),
        _ => match mounts.is_remote(&wanted).then(in_temporary_folder).flatten() {
            Some(writer) => return Some((writer, Some(wanted))),
            None => ("GPULEAK_DIR", wanted, None),
        },
    };
    let writer = create_in(&folder, process).map(Some).unwrap_or_else(|error| {
        let writer = in_temporary_folder();
        let instead = match writer.as_ref().and_then(|writer| writer.path().parent()) {
            Some(other) => format!("recording in {} instead", other.display()),
            None => "no temporary folder works either, so nothing is recorded".into(),
        };
        say(format_args!("cannot write to {}: {error}; {instead}. Set {name} to a writable folder.", folder.display()));
        writer
    });
    Some((writer?, published))
}
