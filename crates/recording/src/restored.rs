//! A file that takes the place of a running process's deleted recording.

use crate::layout::{WORD_BYTES, header};
use crate::read::process_of;
use crate::write::Writer;
use crate::{folders, host, names_in};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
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
    let mut birthmark = header::BIRTHMARK.into_iter().zip(host::birthmark(&file.metadata()?));
    birthmark.try_for_each(|(index, word)| file.write_all_at(&word.to_le_bytes(), (index * WORD_BYTES) as u64))
}

impl Restored {
    /// Writes the recording over the `earlier` file, or else under its own name or the next free one. `is_wanted` is
    /// asked just before the file appears.
    pub fn write(writer: &Writer, earlier: Option<&Self>, is_wanted: impl Fn() -> bool) -> io::Result<Self> {
        let folder = writer.path().parent().ok_or(ErrorKind::NotFound)?;
        folders::create_again(folder)?;
        let draft = writer.path().with_extension("starting");
        let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
        let finish = || {
            fill(&file, writer)?;
            let id = process_of(&draft).map_err(io::Error::other)?.id;
            let is_usable =
                |name: &PathBuf| name.symlink_metadata().is_err() || process_of(name).is_ok_and(|it| it.id == id);
            let stem = writer.path().file_stem().unwrap_or_default().to_string_lossy();
            let earlier = earlier.filter(|it| it.pid == std::process::id()).map(|it| it.path.clone());
            let name = earlier.into_iter().chain(names_in(folder, &stem)).find(is_usable);
            let restored = Self::locked(&file, &name.ok_or(ErrorKind::AlreadyExists)?)?;
            if !is_wanted() {
                return Err(ErrorKind::Interrupted.into());
            }
            fs::rename(&draft, &restored.path).map(|()| restored)
        };
        finish().inspect_err(|_| drop(fs::remove_file(&draft)))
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
