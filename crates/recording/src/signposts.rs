//! Links that lead `gpuleak check` to recordings outside the folder that it is given. They lie in a temporary folder and
//! beside the recordings, because the folder that a recording was meant for may be full, or unknown to its process.

use crate::folders;
use gpuleak_linux::files;
use gpuleak_linux::mounts::Mounts;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// The extension of the link from beside a recording to the folder that it was meant for.
pub const MEANT_FOR: &str = "meant-for";
const LIST: &str = "folders";
/// A folder that was just deleted may come back, with a running process's recording.
const DEAD_LINK_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// Notes that the recording at `path` belongs in `folder`.
pub fn note_meant_for(path: &Path, folder: &Path) {
    let link = path.with_extension(MEANT_FOR);
    let _ = fs::remove_file(&link);
    let _ = symlink(folder, link);
}

/// The folder that the recording at `path` belongs in, if it is not there.
pub fn meant_for(path: &Path) -> Option<PathBuf> {
    path.with_extension(MEANT_FOR).read_link().ok()
}

/// Adds `folder` to this user's list. `TMPDIR` is tried last, since the check may be given another.
pub fn list_folder(folder: &Path, mounts: &Mounts) {
    let mut name = DefaultHasher::new();
    folder.hash(&mut name);
    let add_under = |parent: &Path| -> io::Result<()> {
        let list = files::create_private_in(parent)?.join(LIST);
        fs::create_dir_all(&list)?;
        let link = list.join(format!("{:016x}", name.finish()));
        symlink(folder, &link).or_else(|_| link.read_link().map(drop))
    };
    let [own, common, in_memory] = folders::temporary();
    let _ = [common, in_memory, own].iter().any(|parent| !mounts.is_remote(parent) && add_under(parent).is_ok());
}

/// The folder that a link in the list leads to. A link that has long led nowhere is removed.
fn follow(link: &Path) -> Option<PathBuf> {
    let is_old = || link.symlink_metadata().ok()?.modified().ok()?.elapsed().ok().map(|age| age > DEAD_LINK_LIFETIME);
    let is_dead = |error: &io::Error| error.kind() == io::ErrorKind::NotFound && is_old() == Some(true);
    link.canonicalize().inspect_err(|error| drop(is_dead(error).then(|| fs::remove_file(link)))).ok()
}

/// The listed folders that exist, and this user's temporary ones.
pub fn listed_folders() -> BTreeSet<PathBuf> {
    let private: Vec<_> =
        folders::temporary().iter().filter_map(|parent| files::private_in(parent).ok()?.canonicalize().ok()).collect();
    let links = private.iter().filter_map(|folder| folder.join(LIST).read_dir().ok()).flatten().flatten();
    links.filter_map(|link| follow(&link.path())).chain(private.iter().cloned()).collect()
}
