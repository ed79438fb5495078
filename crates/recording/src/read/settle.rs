//! Reading again the counters that the writer was in the middle of changing.
//!
//! Without a writer there is nothing to wait for: such a counter shows the one call that was in flight, and is no damage.

use super::records;
use crate::layout::{WORD_BYTES, kind, site};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// How long to retry: the writer may be stopped, or have crashed in the middle of a call.
const PATIENCE: Duration = Duration::from_secs(1);
const TRIES_BEFORE_SLEEP: usize = 8;

fn is_whole(counter: &[u64]) -> bool {
    counter[site::CHECKSUM] == site::checksum(|index| counter[index])
}

/// Reads a site's counters again, and says whether their checksum matches now.
fn read_again(file: &File, words: &mut [u64], offset: usize) -> bool {
    let mut bytes = [0; site::WORDS * WORD_BYTES];
    let is_read = file.read_exact_at(&mut bytes, (offset * WORD_BYTES) as u64).is_ok();
    let again: [u64; site::WORDS] = std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
    let is_better = is_read && again[0] == words[offset] && is_whole(&again);
    if is_better {
        words[offset..][..site::WORDS].copy_from_slice(&again);
    }
    is_better
}

pub(super) fn settle(file: &File, words: &mut [u64]) {
    let is_torn = |kind, record: &[u64]| {
        matches!(kind, kind::SITE | kind::SHARE) && record.len() >= site::WORDS && !is_whole(record)
    };
    let torn = records(words).filter(|&(_, kind, record)| is_torn(kind, record));
    let mut offsets: Vec<_> = torn.map(|(offset, ..)| offset).collect();
    let began = Instant::now();
    while !offsets.is_empty() && began.elapsed() < PATIENCE {
        offsets.retain(|&offset| {
            began.elapsed() < PATIENCE && !(0..TRIES_BEFORE_SLEEP).any(|_| read_again(file, words, offset))
        });
        if !offsets.is_empty() {
            // The writer may need this core to finish its call.
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
