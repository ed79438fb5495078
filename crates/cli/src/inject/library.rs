//! Where another process can load the library from.

use anyhow::{Context, Result};
use gpuleak_linux::{host, proc};
use std::fs::{self, File, OpenOptions, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub struct Library {
    /// The library's path as the target process sees it.
    pub path: PathBuf,
    /// The process has loaded it before.
    pub is_loaded: bool,
    /// The folder of a copy that was made for it.
    copied_to: Option<File>,
}

fn loaded_in(pid: u32) -> Option<PathBuf> {
    let mapping =
        proc::mappings(proc::folder_of(pid)).into_iter().find(|it| it.is_code && it.is_named("libgpuleak"))?;
    // The loader knows it by its name, also if the file has been replaced.
    Some(
        mapping.path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(mapping.path.clone(), Into::into),
    )
}

pub fn is_loaded_in(pid: u32) -> bool {
    loaded_in(pid).is_some()
}

fn inside(folder: &File, name: &Path) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)
}

/// Copies the library into `folder`. No symlink is followed: one in a container would resolve among the host's files.
fn copy_to(folder: &Path, library: &Path, name: &Path) -> io::Result<File> {
    let folder = OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(folder)?;
    let mut copy = OpenOptions::new().write(true).create_new(true).mode(0o600).open(inside(&folder, name))?;
    let written = io::copy(&mut File::open(library)?, &mut copy)
        .and_then(|_| copy.set_permissions(Permissions::from_mode(0o555)));
    written.inspect_err(|_| drop(fs::remove_file(inside(&folder, name)))).map(|()| folder)
}

impl Library {
    /// The library for `pid` to load. A process of another user, or in a container, gets a copy in its `/tmp`.
    pub fn for_process(pid: u32) -> Result<Self> {
        if let Some(path) = loaded_in(pid) {
            return Ok(Self { path, is_loaded: true, copied_to: None });
        }
        let (own, process) = (crate::library::path()?, proc::folder_of(pid));
        if super::obstacles::shares_our_files(pid) && process.metadata().is_ok_and(|it| it.uid() == host::user_id()) {
            return Ok(Self { path: own, is_loaded: false, copied_to: None });
        }
        let name = PathBuf::from(format!("libgpuleak-{:016x}.so", RandomState::new().hash_one(pid)));
        let folder = copy_to(&process.join("root/tmp"), &own, &name).with_context(|| {
            format!("process {pid} cannot read gpuleak's library, and its /tmp takes no copy. Install gpuleak there, and attach as its user")
        })?;
        Ok(Self { path: Path::new("/tmp").join(name), is_loaded: false, copied_to: Some(folder) })
    }

    pub fn remove_copy(&self) {
        if let Some((folder, name)) = self.copied_to.as_ref().zip(self.path.file_name()) {
            let _ = fs::remove_file(inside(folder, name.as_ref()));
        }
    }
}
