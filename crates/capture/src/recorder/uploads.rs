//! Searching what is copied to the card for addresses, such as a table of pointers.

use super::{Budget, Recorder, access};
use crate::sys::{Memo, peek};
use std::hash::BuildHasher;

/// A larger copy is taken for plain data, and is not searched.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// This much of the start is searched in every copy that could be a table.
const START_BYTES: u64 = 512;
/// Whole copies of one size are searched until this many have had no address, so a batch in every step costs nothing.
const EMPTY_SEARCHES: u32 = 2;
const PIECE_WORDS: usize = 8192;

#[derive(Default)]
pub struct Uploads {
    empty_searches: Box<Memo<256>>,
    budget: Budget<200, 2>,
}

impl Recorder {
    /// Searches host memory, and says whether it had any address. It is read through the kernel, since the driver also
    /// accepts a source that this thread cannot read.
    fn search(&self, from: u64, bytes: u64, buffer: &mut [u64]) -> bool {
        let piece_bytes = size_of_val(buffer);
        (0..bytes).step_by(piece_bytes).fold(false, |has_found, offset| {
            let words = (bytes - offset).min(piece_bytes as u64) as usize / 8;
            self.note_data(peek(from.wrapping_add(offset), &mut buffer[..words])) | has_found
        })
    }

    #[cold]
    fn search_whole(&self, from: u64, bytes: u64) -> Option<()> {
        let uploads = &self.uses.uploads;
        let key = |count: u32| foldhash::fast::FixedState::default().hash_one((bytes, count));
        let untried = (0..EMPTY_SEARCHES).map(key).find(|&key| uploads.empty_searches.get(key).is_none())?;
        if !uploads.budget.spend(&self.writer, || self.search(from, bytes, &mut vec![0; PIECE_WORDS]))? {
            uploads.empty_searches.insert(untried, 1);
        }
        Some(())
    }
}

/// Notes the addresses among the `bytes` at `from` on the host.
pub fn search_upload(from: u64, bytes: u64) {
    let is_table = bytes.is_multiple_of(8) && bytes <= MAX_TABLE_BYTES;
    if let Some(recorder) = access::recording().filter(|_| is_table) {
        access::guarded_lightly(|| {
            if bytes <= START_BYTES || recorder.search_whole(from, bytes).is_none() {
                recorder.search(from, bytes.min(START_BYTES), &mut [0; START_BYTES as usize / 8]);
            }
        });
    }
}
