//! A file that takes the place of a running process's deleted recording.

use crate::layout::{WORD_BYTES, header};
use crate::read::process_of;
use crate::write::Writer;
use crate::{folders, names_in};
use gpuleak_linux::files::Draft;
use gpuleak_linux::host;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const PAGE_BYTES: usize = 4096;

/// The recording as it was at one moment. Until this is dropped, readers see that its process is running.
pub struct Restored {
    path: PathBuf,
    /// A mapping, which keeps the file's lock without a descriptor.
    page: usize,
    /// A forked child does not have that mapping.
    pid: u32,
}

fn fill(file: &File, writer: &Writer) -> io::Result<()> {
    writer.write_snapshot(file.as_raw_fd())?;
    let mut inode_identity = header::INODE_IDENTITY.into_iter().zip(host::inode_identity(&file.metadata()?));
    inode_identity.try_for_each(|(index, word)| file.write_all_at(&word.to_le_bytes(), (index * WORD_BYTES) as u64))
}

impl Restored {
    /// Writes the recording over the `earlier` file, or else under its own name or the next free one. `is_wanted` is
    /// asked just before the file appears.
    pub fn write(writer: &Writer, earlier: Option<&Self>, is_wanted: impl Fn() -> bool) -> io::Result<Self> {
        let folder = writer.path().parent().ok_or(ErrorKind::NotFound)?;
        folders::create_again(folder)?;
        let draft = Draft::write(folder, |out| fill(out.get_ref(), writer))?;
        let id = process_of(&draft.path).map_err(io::Error::other)?.id;
        let is_usable =
            |name: &PathBuf| name.symlink_metadata().is_err() || process_of(name).is_ok_and(|it| it.id == id);
        let stem = writer.path().file_stem().unwrap_or_default().to_string_lossy();
        let earlier = earlier.filter(|it| it.pid == std::process::id()).map(|it| it.path.clone());
        let name = earlier.into_iter().chain(names_in(folder, &stem)).find(is_usable);
        let restored = Self::locked(&draft.file, &name.ok_or(ErrorKind::AlreadyExists)?)?;
        if !is_wanted() {
            return Err(ErrorKind::Interrupted.into());
        }
        draft.replace(&restored.path).map(|()| restored)
    }

    fn locked(file: &File, path: &Path) -> io::Result<Self> {
        file.try_lock()?;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing, and it is never touched.
        unsafe {
            let page = libc::mmap(std::ptr::null_mut(), PAGE_BYTES, 0, libc::MAP_SHARED, file.as_raw_fd(), 0);
            if page == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(page, PAGE_BYTES, libc::MADV_DONTFORK);
            Ok(Self { path: path.to_owned(), page: page as usize, pid: std::process::id() })
        }
    }
}

impl Drop for Restored {
    fn drop(&mut self) {
        if self.pid == std::process::id() {
            // SAFETY: this process made the mapping, and nothing refers to it.
            unsafe { libc::munmap(self.page as *mut libc::c_void, PAGE_BYTES) };
        }
    }
}
