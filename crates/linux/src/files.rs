//! Files and folders in places that others can write to or read at any time.

use crate::host;
use std::ffi::CString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The name of this user's private folder.
pub fn private_name() -> String {
    format!("gpuleak-{}", host::user_id())
}

/// This user's private folder under `parent`, where anyone could have planted a link or a folder of that name.
pub fn private_in(parent: &Path) -> io::Result<PathBuf> {
    let folder = parent.join(private_name());
    let metadata = folder.symlink_metadata()?;
    if metadata.is_dir() && metadata.uid() == host::user_id() && metadata.mode() & 0o022 == 0 {
        return Ok(folder);
    }
    let reason = format!("{} is not a folder that only you can change", folder.display());
    Err(io::Error::new(ErrorKind::PermissionDenied, reason))
}

/// Creates a folder that only this user can enter, unless it is there.
pub fn create_own(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder).or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
}

/// As [`private_in`], created if need be.
pub fn create_private_in(parent: &Path) -> io::Result<PathBuf> {
    create_own(&parent.join(private_name())).and_then(|()| private_in(parent))
}

/// The size and flags of the file system that `path` lies on.
pub fn file_system_of(path: &Path) -> io::Result<libc::statvfs> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: all zeros is a valid `statvfs`, and both pointers are valid for the call.
    unsafe {
        let mut status = std::mem::zeroed();
        if libc::statvfs(path.as_ptr(), &mut status) == 0 { Ok(status) } else { Err(io::Error::last_os_error()) }
    }
}

/// A finished, private file under a temporary name, which is removed on drop. It is published by renaming, so it is
/// never seen half-written, and no planted link is followed.
pub struct Draft {
    /// The temporary name. It has an extension that no reader looks for.
    pub path: PathBuf,
    /// The file, still open.
    pub file: File,
}

impl Draft {
    /// Creates a draft in `folder`, and has `fill` write it.
    pub fn write(folder: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<Self> {
        // The name is random, since process ids repeat between the hosts that share a folder.
        let path = folder.join(format!(".{:016x}.draft", RandomState::new().hash_one(std::process::id())));
        let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let draft = Self { path, file };
        let mut out = BufWriter::new(&draft.file);
        fill(&mut out)?;
        out.into_inner()?;
        Ok(draft)
    }

    /// Renames the draft to `path`, replacing whatever is there.
    pub fn replace(&self, path: &Path) -> io::Result<()> {
        fs::rename(&self.path, path)
    }

    /// Gives the draft the name `path`, unless that is taken. Returns whether it did.
    pub fn take_if_free(&self, path: &Path) -> io::Result<bool> {
        // A hard link fails if the name is taken, even on NFS. Some file systems have no hard links, so rename there.
        match fs::hard_link(&self.path, path) {
            Ok(()) => Ok(true),
            Err(_) if path.symlink_metadata().is_ok() => Ok(false),
            Err(_) => self.replace(path).map(|()| true),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
