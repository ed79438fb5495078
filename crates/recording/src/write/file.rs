//! The mapped file, which other programs may delete, replace or cut short at any time.

use crate::layout::{MAX_FILE_BYTES, WORD_BYTES, Words, header};
use gpuleak_linux::host;
use std::ffi::CString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const CHUNK_BYTES: usize = 256 << 10;
const FS_NOCOW_FL: libc::c_long = 0x0080_0000;

/// A file that is mapped once at its largest size, so that it grows without moving.
pub struct MappedFile {
    base: NonNull<AtomicU64>,
    /// How much of the mapping has disk blocks or memory behind it. Touching more would raise SIGBUS.
    reserved_words: AtomicUsize,
    /// Less than `reserved_words` only if the file was deleted, and the recording has grown in memory since.
    on_disk_words: AtomicUsize,
    path: PathBuf,
    c_path: CString,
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
            let mapped = Self {
                c_path: CString::new(path.as_os_str().as_bytes())?,
                on_disk_words: AtomicUsize::new(CHUNK_BYTES / WORD_BYTES),
                base: map(&file)?,
                reserved_words: AtomicUsize::new(CHUNK_BYTES / WORD_BYTES),
                path: path.to_owned(),
                identity: (metadata.dev(), metadata.ino()),
            };
            for (index, word) in header::INODE_IDENTITY.into_iter().zip(host::inode_identity(&metadata)) {
                mapped.words().set(index, word);
            }
            Ok(mapped)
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

    /// The header's words, which are mapped from the start.
    #[inline]
    pub fn header(&self) -> &[AtomicU64; header::WORDS] {
        // SAFETY: the first chunk is longer than this, and is mapped for as long as `self` lives.
        unsafe { self.base.cast().as_ref() }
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
        if self.is_deleted() {
            self.use_memory_from(from_bytes)?;
        } else {
            // No descriptor is kept: the program may close it and reuse the number for a file of its own.
            let file = open_options().open(&self.path)?;
            let metadata = file.metadata()?;
            if (metadata.dev(), metadata.ino()) != self.identity || metadata.len() < from_bytes as u64 {
                return Err(io::Error::other("the recording was replaced or cut short"));
            }
            reserve(&file, from_bytes, to_bytes)?;
            self.fault_in(&file, from_bytes, to_bytes);
            self.on_disk_words.store(to_bytes / WORD_BYTES, Ordering::Release);
        }
        self.reserved_words.store(to_bytes / WORD_BYTES, Ordering::Release);
        Ok(())
    }

    /// Makes new pages present, at a sixth of what a fault for each would cost. If this fails, they fault later.
    fn fault_in(&self, file: &File, from_bytes: usize, to_bytes: usize) {
        let zeros = vec![0; to_bytes - from_bytes];
        if file.write_all_at(&zeros, from_bytes as u64).is_ok() {
            // SAFETY: the range lies in our own mapping, and the advice changes none of its bytes.
            unsafe {
                libc::madvise(self.base.as_ptr().byte_add(from_bytes).cast(), zeros.len(), libc::MADV_POPULATE_WRITE)
            };
        }
    }

    /// Whether the path no longer leads to the whole recording. Safe in a signal handler.
    pub fn is_deleted(&self) -> bool {
        // SAFETY: all zeros is a valid `stat`, and the path is a C string.
        let (result, status) = unsafe {
            let mut status = std::mem::zeroed();
            (libc::lstat(self.c_path.as_ptr(), &mut status), status)
        };
        match result {
            _ if self.words().len() > self.on_disk_words.load(Ordering::Acquire) => true,
            0 => (status.st_dev, status.st_ino) != self.identity,
            _ => matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)),
        }
    }

    /// Has the kernel compare a word's low half with `value`. None where a load would raise SIGBUS. Safe in a signal handler.
    pub fn compare_by_kernel(&self, index: usize, value: u32) -> Option<bool> {
        let (word, at_once) = (self.base.as_ptr().wrapping_add(index), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: the kernel only reads the word, and answers with an error where this thread would get the signal.
        let result = unsafe {
            libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, value, &at_once)
        };
        match io::Error::last_os_error().raw_os_error().filter(|_| result < 0) {
            Some(libc::EFAULT) => None,
            error => Some(error != Some(libc::EAGAIN)),
        }
    }

    /// Has the kernel set some of a word's low 11 bits, unless a store would raise SIGBUS. Safe in a signal handler.
    pub fn set_bits_by_kernel(&self, index: usize, bits: u16) {
        let word = self.base.as_ptr().wrapping_add(index);
        let change = libc::FUTEX_OP(libc::FUTEX_OP_OR, bits.into(), libc::FUTEX_OP_CMP_EQ, 0);
        // SAFETY: the kernel checks the address, and changes the word atomically. Nobody waits on it.
        unsafe {
            libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, 0, 0, word, change)
        };
    }

    /// Whether the file is shorter than it was made. Safe in a signal handler.
    pub fn is_cut_short(&self) -> bool {
        self.compare_by_kernel(self.on_disk_words.load(Ordering::Acquire) - 1, u32::MAX).is_none()
    }

    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.base.as_ptr() as usize) < MAX_FILE_BYTES
    }

    /// Puts a copy in memory in place of the file, which gives up the file and its lock.
    pub fn move_to_memory(&self) -> io::Result<()> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the copy is a new mapping, and replaces our own, whose words may change at any time anyway.
        unsafe {
            let copy = libc::mmap(ptr::null_mut(), MAX_FILE_BYTES, access, flags | libc::MAP_NORESERVE, -1, 0);
            if copy == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let used = self.words().iter().enumerate().filter(|(_, word)| word.load(Ordering::Relaxed) != 0);
            used.for_each(|(index, word)| copy.cast::<u64>().add(index).write(word.load(Ordering::Relaxed)));
            let how = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            if libc::mremap(copy, MAX_FILE_BYTES, MAX_FILE_BYTES, how, self.base.as_ptr()) == libc::MAP_FAILED {
                let error = io::Error::last_os_error();
                libc::munmap(copy, MAX_FILE_BYTES);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Puts zeroed memory in place of the file, from `from_bytes` to the mapping's end. Safe in a signal handler.
    pub fn use_memory_from(&self, from_bytes: usize) -> io::Result<()> {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the range lies in our own mapping, whose words may change at any time anyway.
        let pages = unsafe {
            let start = self.base.as_ptr().byte_add(from_bytes).cast();
            libc::mmap(start, MAX_FILE_BYTES - from_bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        if pages == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

/// Writes all of `words` to a descriptor, with raw calls: `write` is a cancellation point.
pub fn write_words(fd: RawFd, words: &[AtomicU64]) -> io::Result<()> {
    let (mut next, mut left_bytes) = (words.as_ptr().cast::<u8>(), size_of_val(words));
    while left_bytes > 0 {
        // SAFETY: the range is the rest of `words`.
        let written = unsafe { libc::syscall(libc::SYS_write, fd, next, left_bytes) };
        if written <= 0 {
            return Err(io::Error::last_os_error());
        }
        (next, left_bytes) = (next.wrapping_add(written as usize), left_bytes - written as usize);
    }
    Ok(())
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: every borrow of the words has ended.
        unsafe { libc::munmap(self.base.as_ptr().cast(), MAX_FILE_BYTES) };
    }
}
