//! Copying a file that the program is about to change.

use super::error;
use gpuleak_linux::files::file_system_of;
use gpuleak_report::words::size;
use std::fs::{self, File, FileTimes};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A copy can be cancelled after each piece.
const PIECE_BYTES: u64 = 16 << 20;
/// A larger copy takes long enough that the user is told about it.
const ANNOUNCED_BYTES: u64 = 1 << 30;

fn seek(file: &File, offset: u64, whence: i32) -> io::Result<u64> {
    // SAFETY: takes no pointer.
    u64::try_from(unsafe { libc::lseek(file.as_raw_fd(), offset as i64, whence) })
        .map_err(|_| io::Error::last_os_error())
}

/// Copies the data and keeps holes sparse: a database such as LMDB may have a terabyte of them.
fn copy_data(mut from: &File, mut to: &File, bytes: u64, is_cancelled: &AtomicBool) -> io::Result<()> {
    to.set_len(bytes)?;
    let mut done = 0;
    while done < bytes {
        let start = match seek(from, done, libc::SEEK_DATA) {
            Err(none) if none.raw_os_error() == Some(libc::ENXIO) => break,
            // Where a file system cannot tell, all is data.
            start => start.unwrap_or(done),
        };
        done = seek(from, start, libc::SEEK_HOLE).unwrap_or(bytes).min(start + PIECE_BYTES);
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(done - start), &mut to)?;
        if is_cancelled.load(Relaxed) {
            return error(libc::ECANCELED);
        }
    }
    Ok(())
}

/// Refuses a copy that takes over half the free space, since a real job may be writing to the same disk.
fn check_room(from: &Path, to: &Path, bytes: u64) -> io::Result<()> {
    let disk = file_system_of(to)?;
    let (name, free_bytes) = (from.display(), disk.f_bavail.saturating_mul(disk.f_frsize));
    if bytes > free_bytes / 2 {
        crate::warn(&format!(
            "the program opens {name} for writing, and a copy of its {} has no room. Open it read-only, or set TMPDIR to a larger disk",
            size(bytes)
        ));
        return error(libc::ENOSPC);
    }
    if bytes > ANNOUNCED_BYTES {
        crate::warn(&format!("copying {name} ({}), which the program opens for writing", size(bytes)));
    }
    Ok(())
}

pub fn file(from: &Path, to: &Path, keeps_content: bool, is_cancelled: &AtomicBool) -> io::Result<()> {
    let (metadata, copy) = (from.metadata()?, File::create_new(to)?);
    let fill = || {
        if keeps_content {
            check_room(from, to, metadata.blocks() * 512)?;
            copy_data(&File::open(from)?, &copy, metadata.len(), is_cancelled)?;
        }
        copy.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
        copy.set_permissions(metadata.permissions())
    };
    fill().inspect_err(|_| _ = fs::remove_file(to))
}
