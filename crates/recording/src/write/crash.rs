//! The crashing stack. Its room is set aside at the start, because a crash may hold any lock, `malloc`'s included.

use super::{Need, Writer};
use crate::layout::{RecordId, WORD_BYTES, Words, kind, text};
use crate::notes::CrashFrame;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

const CRASH_WORDS: usize = 8192;

/// Appends bytes to zeroed words.
struct Tail<'a> {
    words: &'a [AtomicU64],
    length_bytes: usize,
}

impl io::Write for Tail<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // What does not fit is dropped without an error, since making one would allocate.
        for &byte in bytes {
            if let Some(word) = self.words.get(self.length_bytes / WORD_BYTES) {
                word.fetch_or(u64::from(byte) << (self.length_bytes % WORD_BYTES * 8), Ordering::Relaxed);
                self.length_bytes += 1;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Writer {
    pub(super) fn reserve_crash_record(&self) -> RecordId {
        self.append(kind::CRASH, CRASH_WORDS, Need::Ordinary, |_| {})
    }

    /// Adds the next frame outwards. Takes no lock and allocates nothing. One thread only.
    pub fn add_crash_frame(&self, frame: &CrashFrame) {
        if !self.crash.is_some() {
            return;
        }
        let words = self.record(self.crash, CRASH_WORDS);
        let mut tail = Tail { words: &words[text::DATA..], length_bytes: words.at(text::LENGTH_BYTES) as usize };
        if serde_json::to_writer(&mut tail, frame).is_ok() {
            words.set(text::LENGTH_BYTES, tail.length_bytes as u64);
        }
    }
}
