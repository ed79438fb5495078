//! The folders that hold what a rehearsal writes. They go when it ends, or else when the next one starts.

use anyhow::{Context, Result};
use gpuleak_linux::{files, host};
use gpuleak_recording::folders;
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The scratch folders' name prefix. Its dot hides them from a program's search for the latest checkpoint.
const PREFIX: &str = ".gpuleak-fit-";
const LOCK: &str = "lock";

/// The kinds of file system that a file may need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disk {
    Temporary,
    /// CUDA can pin only shared memory that is really in memory.
    SharedMemory,
    /// The file system on which downloads are kept for later rehearsals.
    Kept,
    /// One of the user's real caches. It has no scratch folder.
    Cache,
}

struct Root {
    disk: Disk,
    path: PathBuf,
    /// Held while the rehearsal runs.
    _lock: File,
}

pub struct Scratch {
    /// The temporary root comes first, and stands in for any other that is missing.
    roots: Vec<Root>,
    kept: Option<PathBuf>,
    /// A slot is a numbered folder for new files. The latest is used again for the same real folder.
    slots: u64,
    latest_slot: Option<(Disk, PathBuf, PathBuf)>,
}

/// Removes a file or a tree, including folders that the program has made read-only.
pub fn remove_all(path: &Path) {
    if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        path.read_dir().into_iter().flatten().flatten().for_each(|entry| remove_all(&entry.path()));
    }
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
}

/// Removes the folders of rehearsals that were killed with all their helpers.
fn sweep(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == host::user_id());
        let is_free = |lock: File| lock.metadata().is_ok_and(|it| it.len() > 0) && lock.try_lock().is_ok();
        if is_ours && File::options().write(true).open(entry.path().join(LOCK)).is_ok_and(is_free) {
            remove_all(&entry.path());
        }
    }
}

impl Root {
    fn create(disk: Disk, parent: &Path) -> io::Result<Self> {
        let parent = parent.canonicalize()?;
        sweep(&parent);
        let path = parent.join(format!("{PREFIX}{:08x}", RandomState::new().hash_one(std::process::id()) as u32));
        fs::DirBuilder::new().mode(0o700).create(&path)?;
        let mut lock = File::create_new(path.join(LOCK))?;
        // The byte says that the lock has been taken. Without locks it is never written, and nobody sweeps the folder.
        if lock.try_lock().is_ok() {
            lock.write_all(b"\n")?;
        }
        Ok(Self { disk, path, _lock: lock })
    }
}

/// The folder for what later rehearsals may use again.
fn lasting_folder() -> Option<PathBuf> {
    let private = |parent: PathBuf| files::create_own(&parent).and_then(|()| files::create_private_in(&parent)).ok();
    let folder = folders::user_cache().into_iter().chain(folders::temporary()).find_map(private)?.join("fit");
    files::create_own(&folder).and_then(|()| folder.canonicalize()).ok()
}

impl Scratch {
    pub fn create() -> Result<Self> {
        let temporary = folders::temporary().iter().find_map(|parent| Root::create(Disk::Temporary, parent).ok());
        let temporary = temporary.context("cannot make a temporary folder. Set TMPDIR to one that you can write to")?;
        let lasting = lasting_folder();
        let others = [(Disk::SharedMemory, Some(Path::new("/dev/shm"))), (Disk::Kept, lasting.as_deref())];
        let others = others.into_iter().filter_map(|(disk, parent)| Root::create(disk, parent?).ok());
        let roots = [temporary].into_iter().chain(others).collect();
        Ok(Self { roots, kept: lasting.map(|folder| folder.join("kept")), slots: 0, latest_slot: None })
    }

    /// A folder that the program and gpuleak both see as it is.
    pub fn folder(&self) -> &Path {
        &self.roots[0].path
    }

    pub fn remove(&self) {
        self.roots().for_each(remove_all);
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(|root| root.path.as_path())
    }

    pub(super) fn kept(&self) -> Option<&Path> {
        self.kept.as_deref()
    }

    pub(super) fn disk_of(&self, place: &Path) -> Option<Disk> {
        self.roots.iter().find(|root| place.starts_with(&root.path)).map(|root| root.disk)
    }

    /// A free place with the same file name as `name`, since a library or a script is identified by its file name.
    pub(super) fn place_for(&mut self, name: &Path, disk: Disk) -> io::Result<PathBuf> {
        let (folder, last) = (name.parent().unwrap_or(name), name.file_name().unwrap_or_default());
        let latest = self.latest_slot.as_ref().filter(|(on, of, _)| *on == disk && of == folder);
        if let Some(place) = latest.map(|(.., slot)| slot.join(last)).filter(|it| it.symlink_metadata().is_err()) {
            return Ok(place);
        }
        self.slots += 1;
        let root = self.roots.iter().find(|root| root.disk == disk).unwrap_or(&self.roots[0]);
        let slot = root.path.join(self.slots.to_string());
        fs::create_dir(&slot)?;
        Ok(self.latest_slot.insert((disk, folder.into(), slot)).2.join(last))
    }
}
