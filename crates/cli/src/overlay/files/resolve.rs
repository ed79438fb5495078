//! Following a path as the kernel would, but through the program's view. path_resolution(7) has the rules.

use super::{Files, error};
use gpuleak_linux::proc;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_LINKS: u32 = 40;

/// Where a path leads. Its folder exists, but the last part need not.
pub struct Found {
    pub name: PathBuf,
    /// `None` if the program has removed it.
    pub place: Option<PathBuf>,
    /// `None` if nothing is there.
    pub metadata: Option<Metadata>,
    /// Whether the path leads somewhere else in the program's view than it really does.
    pub is_moved: bool,
}

impl Found {
    pub fn existing(&self) -> io::Result<(&Path, &Metadata)> {
        self.place.as_deref().zip(self.metadata.as_ref()).map_or(error(libc::ENOENT), Ok)
    }
}

/// The parts of a path, the last one first.
fn parts_of(path: &Path) -> impl Iterator<Item = OsString> {
    let parts = path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/');
    parts.filter(|part| !matches!(*part, b"" | b".")).map(|part| OsStr::from_bytes(part).into())
}

/// The file behind a link such as `/proc/7/fd/3`, if it has a path. A pipe or a deleted file has none.
fn open_file(link: &Path) -> Option<PathBuf> {
    let identity = |it: Metadata| (it.dev(), it.ino());
    let target = link.read_link().ok().filter(|target| target.is_absolute())?;
    (identity(link.metadata().ok()?) == identity(target.symlink_metadata().ok()?)).then_some(target)
}

fn is_open_for_writing(link: &Path) -> bool {
    let details = link
        .parent()
        .zip(link.file_name())
        .and_then(|(folder, it)| proc::text(folder.with_file_name("fdinfo").join(it)));
    let flags = |line: &str| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok();
    details
        .and_then(|details| details.lines().find_map(flags))
        .is_some_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
}

impl Files {
    fn at_place(&self, place: PathBuf, was_moved: bool) -> Found {
        let name = self.name_of(&place);
        Found { is_moved: was_moved || name != place, name, place: Some(place), metadata: None }
    }

    /// Where to begin on `path`, and the parts that are left. `folder` is a place.
    fn begin(&self, folder: impl FnOnce() -> io::Result<PathBuf>, path: &Path) -> io::Result<(Found, PathBuf)> {
        if path.is_relative() {
            return Ok((self.at_place(folder()?, false), path.into()));
        }
        // The kernel tells a program the places of its copies, as in a script's own path or a socket's address.
        let Some(root) = self.scratch.roots().find(|root| path.starts_with(root)) else {
            return Ok((self.at_place("/".into(), false), path.into()));
        };
        Ok(match self.name_of(path) {
            name if name != path => (self.at_place("/".into(), true), name),
            _ => (self.at_place(root.into(), false), path.strip_prefix(root).unwrap_or(path).into()),
        })
    }

    /// Follows `path` for the thread `tid`. A relative one starts at the place that `folder` gives.
    pub fn resolve(
        &self,
        tid: i32,
        folder: impl FnOnce() -> io::Result<PathBuf>,
        path: &Path,
        follows_last: bool,
    ) -> io::Result<Found> {
        let (mut at, rest) = self.begin(folder, path)?;
        let (mut parts, mut links): (Vec<_>, _) = (parts_of(&rest).collect(), 0);
        while let Some(mut part) = parts.pop() {
            let Some(folder) = at.place.take() else { return error(libc::ENOENT) };
            at.metadata = None;
            if part == ".." {
                at.name.pop();
                at.place = self.tree.place_of(&at.name);
                continue;
            }
            let is_followed = follows_last || !parts.is_empty();
            if is_followed && at.name == Path::new("/proc") && (part == "self" || part == "thread-self") {
                part = tid.to_string().into();
            }
            at.name.push(&part);
            let entry = self.tree.entry(&at.name);
            at.is_moved |= entry.is_some();
            at.place = entry.map_or_else(|| Some(folder.join(&part)), |place| place.map(Into::into));
            let Some(place) = &at.place else { continue };
            let metadata = match place.symlink_metadata() {
                Err(missing) if missing.kind() == ErrorKind::NotFound && parts.is_empty() => return Ok(at),
                metadata => metadata?,
            };
            if !(metadata.is_symlink() && is_followed) {
                if !metadata.is_dir() && !parts.is_empty() {
                    return error(libc::ENOTDIR);
                }
                at.metadata = Some(metadata);
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return error(libc::ELOOP);
            }
            let target = place.read_link()?;
            if at.name.starts_with("/proc") && (target.is_absolute() || target.as_os_str().as_bytes().contains(&b':')) {
                // What is open for writing is either a copy already, or an output that the user gave the program.
                match open_file(place).filter(|_| !is_open_for_writing(place)) {
                    Some(place) => at = self.at_place(place, at.is_moved),
                    None => at.metadata = Some(metadata),
                }
            } else if target.is_absolute() {
                let (root, rest) = self.begin(|| Ok(folder), &target)?;
                at = Found { is_moved: at.is_moved || root.is_moved, ..root };
                parts.extend(parts_of(&rest));
            } else {
                at.name.pop();
                at.place = Some(folder);
                parts.extend(parts_of(&target));
            }
        }
        at.metadata = at.metadata.or_else(|| at.place.as_ref()?.symlink_metadata().ok());
        Ok(at)
    }
}
