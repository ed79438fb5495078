//! Getting a recording's words off the disk, also while its process is writing.

use super::Error;
use crate::layout::{self, MAX_FILE_BYTES, WORD_BYTES, header};
use std::fs::{File, OpenOptions, TryLockError};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{Ordering, fence};

/// Opens a file for reading without ever blocking on a pipe or a device.
pub fn open_regular(path: &Path) -> Result<File, Error> {
    if !path.metadata()?.is_file() {
        return Err(Error::NotAFile);
    }
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    // The name may have been given to something else in between.
    if file.metadata()?.is_file() { Ok(file) } else { Err(Error::NotAFile) }
}

/// Whether a process on this machine still has the file mapped for writing.
pub(super) fn has_writer(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn append_words(words: &mut Vec<u64>, source: &mut impl Read, up_to_words: usize) -> Result<(), Error> {
    const BATCH_WORDS: usize = 1 << 14;
    let mut bytes = Vec::with_capacity(BATCH_WORDS * WORD_BYTES);
    words.reserve_exact(up_to_words.saturating_sub(words.len()));
    while words.len() < up_to_words {
        let wanted_bytes = (up_to_words - words.len()).min(BATCH_WORDS) * WORD_BYTES;
        bytes.clear();
        source.take(wanted_bytes as u64).read_to_end(&mut bytes)?;
        // The writer publishes a count after what it counts, so later reads must not overtake this one.
        fence(Ordering::Acquire);
        words.extend(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        if bytes.len() < wanted_bytes {
            break;
        }
    }
    Ok(())
}

/// Reads the header first and then no further than it says, so that every record read is complete.
pub(super) fn read_words(mut source: impl Read, max_words: usize) -> Result<Vec<u64>, Error> {
    let mut words = Vec::new();
    append_words(&mut words, &mut source, header::WORDS)?;
    // A new recording gets its magic last.
    if words.first().is_some_and(|&magic| magic != layout::MAGIC && magic != 0) {
        return Err(Error::NotARecording);
    }
    if words.len() < header::WORDS || words[header::MAGIC] == 0 {
        return Err(Error::CutShort);
    }
    if words[header::VERSION] > layout::VERSION {
        return Err(Error::Newer(words[header::VERSION]));
    }
    let committed = (words[header::COMMITTED] as usize).min(MAX_FILE_BYTES / WORD_BYTES);
    append_words(&mut words, &mut source, committed.min(max_words))?;
    Ok(words)
}

/// [`read_words`] for a file. One of size 0 is not read: files in `/proc` claim that, and reading some has effects.
pub(super) fn read_file(file: &File, max_words: usize) -> Result<Vec<u64>, Error> {
    read_words(file.take(file.metadata()?.len()), max_words)
}
