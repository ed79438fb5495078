//! A copy of the library in a private folder, for when there is no file that `LD_PRELOAD` could name.

use super::{NAME, fits_in_preload};
use anyhow::{Result, bail, ensure};
use gpuleak_linux::files::{self, Draft};
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Returns the copy's path. Places that a cluster's other nodes are likely to see come first.
pub fn store(library: &[u8], command_folder: &Path) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let lasting = [variable("XDG_CACHE_HOME"), variable("HOME").map(|home| home.join(".cache"))];
    let temporary = variable("TMPDIR").unwrap_or_else(|| "/tmp".into());
    let mut refusals = Vec::new();
    for place in lasting.into_iter().flatten().chain([command_folder.to_owned()]) {
        match store_in(&place, library) {
            Ok(path) => return Ok(path),
            Err(error) => refusals.push(format!("{}: {error}", place.display())),
        }
    }
    let refusals = refusals.join("; ");
    let advice = "Set XDG_CACHE_HOME to a folder that you can write to and run programs from";
    match store_in(&temporary, library) {
        Ok(path) => {
            let place = temporary.display();
            crate::warn(&format!("{NAME} is kept in {place}, which other machines may not see ({refusals}). {advice}"));
            Ok(path)
        }
        Err(error) => bail!("found no place for {NAME} ({refusals}; {}: {error}). {advice}", temporary.display()),
    }
}

fn store_in(place: &Path, library: &[u8]) -> Result<PathBuf> {
    ensure!(fits_in_preload(place), "LD_PRELOAD cannot hold a space or a colon");
    files::create_own(place)?;
    ensure!(files::file_system_of(place)?.f_flag & libc::ST_NOEXEC == 0, "it is mounted noexec");
    // The folder must be private: whoever can write to it can run code in the user's programs.
    let private = files::create_private_in(place)?;

    // Each build has its own folder, so a job that outlives an upgrade goes on loading the same library.
    let mut hasher = DefaultHasher::new();
    hasher.write(library);
    let folder = private.join(format!("{:016x}", hasher.finish()));
    let path = folder.join(NAME);
    let is_stored = || fs::read(&path).is_ok_and(|stored| stored == library);
    if !is_stored() {
        files::create_own(&folder)?;
        let draft = Draft::write(&folder, |out| out.write_all(library))?;
        // Ranks start together, and on NFS replacing one rank's copy would break nodes that use it, so try not to.
        if !draft.take_if_free(&path)? && !is_stored() {
            draft.replace(&path)?;
        }
    }
    Ok(path)
}
