//! Searching what is copied to the card for addresses, such as a table of pointers.

use super::{Budget, Recorder, access};
use crate::sys::{Memo, peek};
use foldhash::fast::FixedState;
use std::hash::BuildHasher;

/// A larger copy is taken for plain data, and is not searched.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// This much of the start is still searched in a copy that is not searched whole.
const START_BYTES: u64 = 512;
/// Whole copies of one size are searched until this many have had no address, so a batch in every step costs nothing.
const EMPTY_SEARCHES: u32 = 2;
const PIECE_WORDS: usize = 8192;

#[derive(Default)]
pub struct Uploads {
    empty_searches: Box<Memo<256>>,
    /// The copies whose start was searched, each under whether it had an address.
    searched_starts: Box<Memo<256>>,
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

    /// A search takes two system calls, and a server repeats several small copies for each token. So a copy that has only
    /// ever had plain data is sampled, in the same windows as launches.
    fn search_start(&self, to: u64, from: u64, bytes: u64) {
        let searched = &self.uses.uploads.searched_starts;
        let key = |has_address: bool| FixedState::default().hash_one((to, from, bytes, has_address));
        let is_plain = || searched.get(key(false)).is_some() && searched.get(key(true)).is_none();
        if self.is_watching_launches() || !is_plain() {
            let has_address = self.search(from, bytes.min(START_BYTES), &mut [0; START_BYTES as usize / 8]);
            searched.get_or_find(key(has_address), || Some(1));
        }
    }

    #[cold]
    fn search_whole(&self, from: u64, bytes: u64) -> Option<()> {
        let uploads = &self.uses.uploads;
        let key = |count: u32| FixedState::default().hash_one((bytes, count));
        let untried = (0..EMPTY_SEARCHES).map(key).find(|&key| uploads.empty_searches.get(key).is_none())?;
        if !uploads.budget.spend(&self.writer, || self.search(from, bytes, &mut vec![0; PIECE_WORDS]))? {
            uploads.empty_searches.insert(untried, 1);
        }
        Some(())
    }
}

/// Notes the addresses among the `bytes` that were copied `from` the host `to` the card.
pub fn search_upload(to: u64, from: u64, bytes: u64) {
    let is_table = bytes.is_multiple_of(8) && bytes <= MAX_TABLE_BYTES;
    if let Some(recorder) = access::recording().filter(|_| is_table) {
        access::guarded_lightly(|| {
            if bytes <= START_BYTES || recorder.search_whole(from, bytes).is_none() {
                recorder.search_start(to, from, bytes);
            }
        });
    }
}
