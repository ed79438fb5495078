//! Creating, changing, removing and renaming, without touching a file that the rehearsal did not make.

use super::scratch::Disk;
use super::tree::rebased;
use super::{Files, Found, copy, error, is_kernels};
use std::ffi::CString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Checks the real permission, since programs probe for a folder that they may write to.
fn check_writable(place: &Path) -> io::Result<()> {
    let place = CString::new(place.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    if unsafe { libc::access(place.as_ptr(), libc::W_OK) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Files {
    /// Where the name would lie if it had no entry of its own.
    fn place_in_folder(&self, name: &Path) -> io::Result<PathBuf> {
        let Some((folder, last)) = name.parent().zip(name.file_name()) else { return error(libc::EBUSY) };
        // gpuleak's own files in the scratch folder have no other name.
        let own = self.scratch.disk_of(folder).map(|_| folder.into());
        own.or_else(|| self.tree.place_of(folder)).map_or(error(libc::ENOENT), |folder| Ok(folder.join(last)))
    }

    fn check_folder_writable(&self, name: &Path) -> io::Result<()> {
        check_writable(self.place_in_folder(name)?.parent().unwrap_or(name))
    }

    fn disk_for(&self, name: &Path) -> Disk {
        match name {
            _ if name.starts_with("/dev/shm") => Disk::SharedMemory,
            _ if self.downloads.contains(name) || self.caches.may_hold(name) => Disk::Kept,
            _ => Disk::Temporary,
        }
    }

    /// A free place for `name` in the scratch folder.
    fn new_place(&mut self, name: &Path, disk: Disk) -> io::Result<PathBuf> {
        let place = self.scratch.place_for(name, disk)?;
        place.parent().zip(name.parent()).into_iter().for_each(|(slot, folder)| self.tree.alias(slot, folder));
        Ok(place)
    }

    /// The place in its real folder, if a new file of this name may lie there.
    fn free_place_in_folder(&mut self, name: &Path) -> io::Result<Option<PathBuf>> {
        let place = self.place_in_folder(name)?;
        if place.symlink_metadata().is_ok() {
            return Ok(None);
        }
        if place == name && self.caches.holds(name) {
            self.cached.insert(place.clone());
        }
        Ok((self.is_own(&place) || place == name && self.caches.is_home(name)).then_some(place))
    }

    fn settle(&mut self, name: &Path, place: &Path) -> io::Result<()> {
        match self.place_in_folder(name)? == place {
            true => self.tree.forget(name),
            false => self.tree.put(name, place),
        }
        Ok(())
    }

    /// Where to create a name that is free.
    pub fn create(&mut self, found: &Found) -> io::Result<PathBuf> {
        if found.metadata.is_some() {
            return error(libc::EEXIST);
        }
        if let Some(place) = found.place.as_ref().filter(|_| is_kernels(&found.name) || self.is_reserved(found)) {
            return Ok(place.clone());
        }
        self.check_folder_writable(&found.name)?;
        let place = match self.free_place_in_folder(&found.name)? {
            Some(place) => place,
            None => self.new_place(&found.name, self.disk_for(&found.name))?,
        };
        self.settle(&found.name, &place).map(|()| place)
    }

    /// Whether the name has a place in the scratch folder already. Threads that race to create it must share that.
    fn is_reserved(&self, found: &Found) -> bool {
        found.place.as_deref().is_some_and(|place| self.scratch.disk_of(place).is_some())
    }

    /// A folder for a file without a name, which may later be linked into the folder that was found.
    pub fn folder_for_unnamed(&mut self, folder: &Found) -> io::Result<PathBuf> {
        let (place, _) = folder.existing()?;
        if !self.is_users(folder) {
            return Ok(place.into());
        }
        check_writable(place)?;
        let name = folder.name.join("unnamed");
        Ok(self.new_place(&name, self.disk_for(&name))?.with_file_name(""))
    }

    /// Where to write to a file that exists: a copy, if it is the user's.
    pub fn write(&mut self, found: &Found, keeps_content: bool) -> io::Result<PathBuf> {
        let (place, metadata) = found.existing()?;
        // Use a cache's real lock file, which is empty: only that keeps a real job from fetching the same file.
        let is_lock = metadata.len() == 0 && self.caches.holds(place) && place.extension() == Some("lock".as_ref());
        if !metadata.is_file() || !self.is_users(found) || is_lock {
            return Ok(place.into());
        }
        check_writable(place)?;
        self.copy_of(found, keeps_content)
    }

    /// Like [`Self::write`], for a new mode, owner, time or link. `None` for a user's entry that is not a regular file.
    pub fn change(&mut self, found: &Found) -> io::Result<Option<PathBuf>> {
        match found.existing()? {
            (place, _) if !self.is_users(found) => Ok(Some(place.into())),
            (_, metadata) if metadata.is_file() => self.copy_of(found, true).map(Some),
            _ => Ok(None),
        }
    }

    fn copy_of(&mut self, found: &Found, keeps_content: bool) -> io::Result<PathBuf> {
        let copy = self.new_place(&found.name, self.disk_for(&found.name))?;
        copy::file(found.existing()?.0, &copy, keeps_content, &self.is_cancelled)?;
        self.tree.put(&found.name, &copy);
        Ok(copy)
    }

    fn check_empty(&self, name: &Path, place: &Path) -> io::Result<()> {
        let has_real_entry = place.read_dir()?.flatten().any(|entry| !self.is_hidden(name, &entry.file_name()));
        if has_real_entry || !self.added_to(name, place).is_empty() { error(libc::ENOTEMPTY) } else { Ok(()) }
    }

    fn check_removable(&self, found: &Found, is_folder: bool) -> io::Result<()> {
        let (place, metadata) = found.existing()?;
        self.check_folder_writable(&found.name)?;
        match (metadata.is_dir(), is_folder) {
            (true, true) => self.check_empty(&found.name, place),
            (true, false) => error(libc::EISDIR),
            (false, true) => error(libc::ENOTDIR),
            (false, false) => Ok(()),
        }
    }

    /// Makes a name free, whatever really lies there.
    fn vacate(&mut self, name: &Path) -> io::Result<()> {
        let place = self.place_in_folder(name)?;
        if place.symlink_metadata().is_ok() {
            self.tree.hide(name);
        } else {
            self.tree.forget(name);
            self.cached.remove(&place);
        }
        Ok(())
    }

    pub fn remove(&mut self, found: &Found, is_folder: bool) -> io::Result<()> {
        self.check_removable(found, is_folder)?;
        let (place, _) = found.existing()?;
        if !self.is_users(found) {
            let removed = if is_folder { fs::remove_dir(place) } else { fs::remove_file(place) };
            // A folder of the rehearsal's own may still hold what the program no longer sees there.
            removed.or_else(|error| if error.kind() == ErrorKind::DirectoryNotEmpty { Ok(()) } else { Err(error) })?;
        }
        self.tree.move_beneath(&found.name, None);
        self.vacate(&found.name)
    }

    /// Moves a place of the rehearsal's own to where `to` would be created, or as near as its disk allows.
    fn move_own(&mut self, place: &Path, disk: Disk, to: &Found) -> io::Result<PathBuf> {
        // Replacing in one step leaves no moment in which another process finds nothing.
        let replaced = to.place.clone().filter(|it| to.metadata.is_some() && self.is_own(it));
        let wanted = if replaced.is_some() { replaced } else { self.free_place_in_folder(&to.name)? };
        if let Some(wanted) = wanted.filter(|wanted| fs::rename(place, wanted).is_ok()) {
            return Ok(wanted);
        }
        let aside = self.new_place(&to.name, disk)?;
        Ok(if fs::rename(place, &aside).is_ok() { aside } else { place.into() })
    }

    /// Renames in the program's view. A user's file only gets another name, so a checkpoint or folder is not copied.
    pub fn rename(&mut self, from: &Found, to: &Found, may_replace: bool) -> io::Result<()> {
        let (place, metadata) = from.existing()?;
        match to.metadata {
            _ if is_kernels(&from.name) || is_kernels(&to.name) => return error(libc::EXDEV),
            Some(_) if !may_replace => return error(libc::EEXIST),
            _ if to.name == from.name => return Ok(()),
            _ if to.name.starts_with(&from.name) => return error(libc::EINVAL),
            Some(_) => self.check_removable(to, metadata.is_dir())?,
            None => self.check_folder_writable(&to.name)?,
        }
        self.check_folder_writable(&from.name)?;
        let place = match self.disk_of(place) {
            Some(disk) => self.move_own(place, disk, to)?,
            None => place.into(),
        };
        self.tree.move_beneath(&to.name, None);
        self.tree.move_beneath(&from.name, Some(&to.name));
        self.vacate(&from.name)?;
        let downloads: Vec<_> = self.downloads.extract_if(|name| name.starts_with(&from.name)).collect();
        self.downloads.extend(downloads.iter().map(|name| rebased(name, &from.name, &to.name)));
        self.settle(&to.name, &place)
    }
}
