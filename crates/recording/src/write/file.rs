//! The mapped file. All the unsafe code of this crate is here.

use crate::layout::{MAX_FILE_BYTES, WORD_BYTES};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const CHUNK_BYTES: usize = 256 << 10;
const FS_NOCOW_FL: libc::c_long = 0x0080_0000;

/// A file that is mapped once at its largest size, so that it grows without moving.
pub struct MappedFile {
    base: NonNull<AtomicU64>,
    /// How much of the mapping has disk blocks behind it. Touching more would raise SIGBUS.
    reserved_words: AtomicUsize,
    path: PathBuf,
    identity: (u64, u64),
}

// SAFETY: the mapping is reached only as atomics.
unsafe impl Send for MappedFile {}
// SAFETY: as above.
unsafe impl Sync for MappedFile {}

/// The file's name until it is readable, so that a process killed while it starts leaves no broken recording.
fn draft_of(path: &Path) -> PathBuf {
    path.with_extension("starting")
}

fn open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

/// Gives the range real disk blocks, since a sparse file raises SIGBUS when the disk fills up.
fn reserve(file: &File, from_bytes: usize, to_bytes: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writes.
    let limited = unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } == 0;
    // Passing the limit would kill the process with SIGXFSZ.
    if limited && to_bytes as u64 > limit.rlim_cur {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    loop {
        // SAFETY: takes no pointers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), from_bytes as i64, (to_bytes - from_bytes) as i64) } {
            0 => return Ok(()),
            libc::EINTR => {}
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    }
}

fn map(file: &File) -> io::Result<NonNull<AtomicU64>> {
    let fd = file.as_raw_fd();
    // SAFETY: the ioctl reads one integer. On btrfs a copy-on-write file raises SIGBUS on a full disk even where it
    // was reserved; other file systems refuse the flag.
    unsafe { libc::ioctl(fd, libc::FS_IOC_SETFLAGS, &FS_NOCOW_FL) };
    reserve(file, 0, CHUNK_BYTES)?;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    unsafe {
        // The mapping keeps this lock after the descriptor is closed, until the process is gone. That is how a reader
        // tells "running" from "killed".
        libc::flock(fd, libc::LOCK_EX);
        let base =
            libc::mmap(ptr::null_mut(), MAX_FILE_BYTES, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, fd, 0);
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // A forked child must neither write to the file nor keep the lock.
        libc::madvise(base, MAX_FILE_BYTES, libc::MADV_DONTFORK);
        libc::madvise(base, MAX_FILE_BYTES, libc::MADV_DONTDUMP);
        NonNull::new(base.cast()).ok_or_else(io::Error::last_os_error)
    }
}

impl MappedFile {
    /// Creates the file as a draft. Leaves none behind on failure.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = open_options().create_new(true).open(draft_of(path))?;
        let mapped = file.metadata().and_then(|metadata| {
            Ok(Self {
                base: map(&file)?,
                reserved_words: AtomicUsize::new(CHUNK_BYTES / WORD_BYTES),
                path: path.to_owned(),
                identity: (metadata.dev(), metadata.ino()),
            })
        });
        mapped.inspect_err(|_| drop(std::fs::remove_file(draft_of(path))))
    }

    /// Gives the draft its name, which must be free. Holding the draft keeps other processes from taking it meanwhile.
    pub fn take_name(&self) -> io::Result<()> {
        let (draft, is_taken) = (draft_of(&self.path), self.path.symlink_metadata().is_ok());
        let named =
            if is_taken { Err(io::ErrorKind::AlreadyExists.into()) } else { std::fs::rename(&draft, &self.path) };
        named.inspect_err(|_| drop(std::fs::remove_file(&draft)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: this many words are mapped and backed by the file for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.base.as_ptr(), self.reserved_words.load(Ordering::Acquire)) }
    }

    /// Makes at least `words` usable. One thread at a time.
    pub fn grow_to(&self, words: usize) -> io::Result<()> {
        let from_bytes = self.words().len() * WORD_BYTES;
        let to_bytes = (words * WORD_BYTES).next_multiple_of(CHUNK_BYTES);
        if to_bytes <= from_bytes {
            return Ok(());
        }
        if to_bytes > MAX_FILE_BYTES {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        // No descriptor is kept: the program may close it and reuse the number for a file of its own.
        let file = open_options().open(&self.path)?;
        let metadata = file.metadata()?;
        if (metadata.dev(), metadata.ino()) != self.identity {
            return Err(io::Error::other("the recording was replaced"));
        }
        reserve(&file, from_bytes, to_bytes)?;
        self.reserved_words.store(to_bytes / WORD_BYTES, Ordering::Release);
        Ok(())
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: every borrow of the words has ended.
        unsafe { libc::munmap(self.base.as_ptr().cast(), MAX_FILE_BYTES) };
    }
}
