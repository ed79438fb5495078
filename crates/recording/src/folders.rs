//! The folders that recordings go to.

use gpuleak_linux::files::{create_private_in, private_name};
use gpuleak_linux::host;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The folder's name unless `GPULEAK_DIR` gives another.
pub const DEFAULT: &str = "gpuleak-out";

/// The home of the user called `name`, or of this one if that is empty. `getpwnam` would load libraries.
fn home_of(name: &str) -> Option<PathBuf> {
    let listed = || {
        let (field, wanted) = if name.is_empty() { (2, host::user_id().to_string()) } else { (0, name.to_owned()) };
        let users = String::from_utf8_lossy(&fs::read("/etc/passwd").ok()?).into_owned();
        let user = users.lines().find(|user| user.split(':').nth(field) == Some(&wanted))?;
        user.split(':').nth(5).map(PathBuf::from)
    };
    let is_this_user = name.is_empty() || std::env::var_os("USER").is_some_and(|user| user == name);
    std::env::var_os("HOME").filter(|home| is_this_user && !home.is_empty()).map(PathBuf::from).or_else(listed)
}

/// `path` with a leading `~` or `~USER` expanded, which no shell does for a setting in quotes, YAML or a Dockerfile.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let mut parts = path.as_ref().components();
    let home = parts.next().and_then(|first| home_of(first.as_os_str().to_str()?.strip_prefix('~')?));
    home.map_or_else(|| path.as_ref().to_owned(), |home| home.components().chain(parts).collect())
}

/// [`expand_home`] for an entry of `GPULEAK_OWN`, which may also be a package's name.
pub fn expand_own(entry: &str) -> String {
    expand_home(entry).to_string_lossy().into_owned()
}

/// The folder that an environment variable names, unless it is unset or empty.
pub fn setting(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|folder| !folder.is_empty()).map(expand_home)
}

/// Creates `folder` and its parents if need be, and says whether the folder itself is new.
pub fn create(folder: &Path) -> io::Result<bool> {
    let folder: PathBuf = folder.components().collect();
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::create_dir(&folder).map(|()| true).or_else(|error| if folder.is_dir() { Ok(false) } else { Err(error) })
}

/// Has git ignore all that is in `folder`. Only for one that [`create`] found new: any other may hold the user's files.
pub fn keep_out_of_git(folder: &Path) {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o644).open(folder.join(".gitignore"));
    let _ = file.and_then(|mut file| file.write_all(b"# Written by gpuleak, which made this folder.\n*\n"));
}

/// Recreates a folder that is written to during the run, in case it has been deleted.
pub fn create_again(folder: &Path) -> io::Result<()> {
    match folder.parent() {
        Some(parent) if folder.file_name() == Some(OsStr::new(&private_name())) && !folder.exists() => {
            fs::create_dir_all(parent)?;
            create_private_in(parent)?;
        }
        _ if create(folder)? => keep_out_of_git(folder),
        _ => {}
    }
    Ok(())
}

/// The folders for temporary files, in the order in which a recording tries them.
pub fn temporary() -> [PathBuf; 3] {
    [expand_home(std::env::temp_dir()), "/tmp".into(), "/dev/shm".into()]
}

/// Where the user's programs keep their caches.
pub fn user_cache() -> Option<PathBuf> {
    setting("XDG_CACHE_HOME").filter(|folder| folder.is_absolute()).or_else(|| Some(home_of("")?.join(".cache")))
}
