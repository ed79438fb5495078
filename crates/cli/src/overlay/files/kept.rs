//! What earlier rehearsals fetched or built outside the known caches. Later rehearsals see it, and real runs never do.
//!
//! The folder mirrors the whole file system: `/data/a.zip` is kept as `KEPT/data/a.zip`.

use super::scratch::remove_all;
use super::tree::{Tree, rebased};
use gpuleak_report::words::size;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Kept files expire after this long, since nothing else ever empties the folder.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const ANNOUNCED_BYTES: u64 = 100 << 20;

/// Whether a file of this name and size is to be kept.
type Wanted<'a> = &'a dyn Fn(&Path, u64) -> bool;

/// Adds the kept files that do not really exist to the program's view, and removes the stale ones.
pub fn offer(kept: &Path, tree: &mut Tree) {
    fn visit(kept: &Path, folder: &Path, tree: &mut Tree) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (place, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
            let name = rebased(&place, kept, Path::new("/"));
            let is_fresh = metadata.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < LIFETIME);
            match name.symlink_metadata() {
                Ok(real) if real.is_dir() && metadata.is_dir() => visit(kept, &place, tree),
                Err(_) if is_fresh => tree.put(&name, &place),
                _ => remove_all(&place),
            }
        }
        // This removes the folder only if it is empty.
        let _ = fs::remove_dir(folder);
    }
    visit(kept, kept, tree);
}

/// Moves the wanted files at `place` to `to`, and returns their size.
fn keep_one(name: &Path, place: &Path, to: &Path, until: SystemTime, is_wanted: Wanted) -> u64 {
    let Ok(metadata) = place.symlink_metadata() else { return 0 };
    if metadata.is_dir() {
        let entries = place.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        return entries.map(|it| keep_one(&name.join(&it), &place.join(&it), &to.join(&it), until, is_wanted)).sum();
    }
    let is_kept = (metadata.is_file() || metadata.is_symlink())
        && is_wanted(name, metadata.len())
        && metadata.modified().is_ok_and(|time| time <= until)
        && name.symlink_metadata().is_err();
    let store = || {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::rename(place, to).or_else(|_| match place.read_link() {
            Ok(target) => std::os::unix::fs::symlink(target, to),
            Err(_) => {
                // Another rehearsal must not find it half copied.
                let draft = to.with_file_name(format!(".{}.draft", std::process::id()));
                fs::copy(place, &draft).and_then(|_| fs::rename(&draft, to)).inspect_err(|_| remove_all(&draft))
            }
        })
    };
    if is_kept && store().is_ok() { metadata.len() } else { 0 }
}

/// Keeps the wanted files among `written`, which are names with their places, unless they changed after `until`.
pub fn keep<'a>(
    kept: &Path,
    written: impl Iterator<Item = (&'a Path, &'a Path)>,
    until: SystemTime,
    is_wanted: Wanted,
) {
    let one = |(name, place)| keep_one(name, place, &rebased(name, Path::new("/"), kept), until, is_wanted);
    let bytes: u64 = written.map(one).sum();
    if bytes > ANNOUNCED_BYTES {
        let (bytes, kept) = (size(bytes), kept.display());
        crate::warn(&format!("{bytes} of downloads stay in {kept} for a week, for later rehearsals only"));
    }
}
