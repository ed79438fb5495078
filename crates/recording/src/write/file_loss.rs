//! What is left to do when another program deletes the file or cuts it short. All of it is safe in a signal handler.

use super::{Writer, file};
use crate::layout::{self, Gap, Words, header};
use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

impl Writer {
    /// Whether the whole recording is now only in this process's memory.
    pub fn is_deleted(&self) -> bool {
        self.file.is_deleted()
    }

    /// Writes out the recording as it is now.
    pub fn write_snapshot(&self, fd: RawFd) -> io::Result<()> {
        let words = self.file.words();
        let head: [_; header::WORDS] = std::array::from_fn(|index| AtomicU64::new(words.at(index)));
        file::write_words(fd, &head)?;
        let records = self.file.words().get(header::WORDS..head.at(header::COMMITTED) as usize);
        file::write_words(fd, records.unwrap_or_default())
    }

    /// Whether a fault at `address` is one in the recording.
    pub fn contains(&self, address: usize) -> bool {
        self.file.contains(address)
    }

    /// Whether the file was cut short or written over. Finding out raises no signal.
    pub fn is_corrupted(&self) -> bool {
        // Read our own count first, since `append` raises the header's count before ours.
        let committed = self.committed.load(Ordering::Acquire) as u64;
        let words = self.file.words();
        self.file.is_cut_short() || words.at(header::MAGIC) != layout::MAGIC || words.at(header::COMMITTED) < committed
    }

    /// Lets go of a corrupted file. Calls in flight finish in zeroed memory; no others may follow.
    pub fn abandon_file(&self) -> io::Result<()> {
        // The truncation may still be under way, and a second SIGBUS in its own handler would end the process.
        if self.file.compare_by_kernel(header::MAGIC, layout::MAGIC as u32) == Some(true) {
            self.file.set_bits_by_kernel(header::GAPS, Gap::FileLost as u16);
        }
        self.file.use_memory_from(0)
    }
}
