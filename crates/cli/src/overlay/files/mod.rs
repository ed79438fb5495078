//! The files as the program sees them.
//!
//! A *name* is an absolute path without links, as the program knows it. A *place* is where its content really lies. The two
//! are the same until the program changes the file. A place is the rehearsal's *own* if the rehearsal made it, and only such a
//! place is ever written to.

mod caches;
mod changes;
mod copy;
mod kept;
mod resolve;
mod scratch;
mod tree;

pub use resolve::Found;
pub use scratch::Scratch;

use caches::Caches;
use scratch::Disk;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use tree::Tree;

/// A smaller file is not kept as a download: it is more likely settings, written after a call to a tracking server.
const LEAST_DOWNLOAD_BYTES: u64 = 64 << 10;

/// Devices and the kernel's own files are used as they are. So is the memory that CUDA's MPS shares with its daemon.
fn is_kernels(name: &Path) -> bool {
    let is_shared_memory =
        name.strip_prefix("/dev/shm").is_ok_and(|rest| !rest.to_string_lossy().starts_with("cuda.shm."));
    !is_shared_memory && ["/proc", "/sys", "/dev"].iter().any(|folder| name.starts_with(folder))
}

fn error<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

pub struct Files {
    tree: Tree,
    scratch: Scratch,
    caches: Caches,
    /// What the rehearsal has added to the user's real caches.
    cached: HashSet<PathBuf>,
    /// The names of the files that came from a web server.
    downloads: HashSet<PathBuf>,
    /// Cuts a long copy short.
    pub is_cancelled: Arc<AtomicBool>,
}

impl Files {
    pub fn new(scratch: Scratch) -> Self {
        let mut tree = Tree::default();
        // A program that empties its temporary folder must not find the copies there.
        scratch.roots().for_each(|root| tree.hide(root));
        scratch.kept().into_iter().for_each(|kept| kept::offer(kept, &mut tree));
        let (caches, cached, downloads, is_cancelled) =
            (Caches::of_user(), HashSet::new(), HashSet::new(), Arc::default());
        Self { tree, scratch, caches, cached, downloads, is_cancelled }
    }

    /// Keeps the downloads finished by `keep_until` for later rehearsals, and removes all else that was written.
    pub fn close(self, keep_until: Option<std::time::SystemTime>) {
        if let Some((kept, until)) = self.scratch.kept().zip(keep_until) {
            let is_download = |name: &Path, bytes| self.downloads.contains(name) && bytes >= LEAST_DOWNLOAD_BYTES;
            let is_wanted = |name: &Path, bytes| is_download(name, bytes) || self.caches.may_hold(name);
            let written = self.tree.moved().filter(|(_, place)| self.scratch.disk_of(place).is_some());
            kept::keep(kept, written, until, &is_wanted);
        }
        self.scratch.remove();
    }

    fn disk_of(&self, place: &Path) -> Option<Disk> {
        let is_cached = || place.ancestors().any(|folder| self.cached.contains(folder));
        self.scratch.disk_of(place).or_else(|| is_cached().then_some(Disk::Cache))
    }

    fn is_own(&self, place: &Path) -> bool {
        self.disk_of(place).is_some()
    }

    /// Whether a change to `found` would reach the user's files.
    pub fn is_users(&self, found: &Found) -> bool {
        !is_kernels(&found.name) && !found.place.as_deref().is_some_and(|place| self.is_own(place))
    }

    /// The name of a place that the kernel gave, such as an open folder's.
    pub fn name_of(&self, place: &Path) -> PathBuf {
        self.tree.name_of(place)
    }

    /// Whether a folder's real entry is gone for the program.
    pub fn is_hidden(&self, folder: &Path, entry: &OsStr) -> bool {
        self.tree.entry(&folder.join(entry)).is_some_and(|place| place.is_none_or(|it| it.symlink_metadata().is_err()))
    }

    /// Whether the program's view has replaced or removed a folder's real entry.
    pub fn is_replaced(&self, folder: &Path, entry: &OsStr) -> bool {
        self.tree.entry(&folder.join(entry)).is_some()
    }

    /// The entries that the program sees in the folder at `place`, beyond the real ones.
    pub fn added_to(&self, folder: &Path, place: &Path) -> Vec<(OsString, std::fs::Metadata)> {
        let new = self.tree.children(folder).filter(|(entry, _)| place.join(entry).symlink_metadata().is_err());
        new.filter_map(|(entry, place)| Some((entry.into(), place.symlink_metadata().ok()?))).collect()
    }

    /// Marks `found` as a download, since the program created it just after a request to a web server.
    pub fn note_download(&mut self, found: &Found) {
        self.downloads.insert(found.name.clone());
    }
}
