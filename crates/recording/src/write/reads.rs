//! Counting the reads of a site's freed blocks. That happens a little after the free, and without the lock: a race
//! miscounts one block.

use super::Writer;
use super::counters::amount_at;
use crate::layout::{RecordId, Words, site};

/// What a site was like when one of its blocks was freed.
#[derive(Clone, Copy, Debug)]
pub struct Free {
    site: RecordId,
    last_allocation: u64,
    /// Whether this block's reads are evidence of what the site's blocks are used for.
    shows_purpose: bool,
}

impl Writer {
    /// Describes a block that is being freed. `was_watched` says that no use of it can have been missed.
    #[inline(always)]
    pub fn describe_free(&self, id: RecordId, bytes: u64, was_watched: bool) -> Free {
        let words = self.record(id, site::WORDS);
        let held = amount_at(words, site::AFTER_LAST_ALLOCATION);
        // The piece that is appended to an array comes from the same site, and says nothing of the array.
        let is_a_piece = bytes.saturating_mul(held.blocks) < held.bytes / 2;
        Free {
            site: id,
            last_allocation: words.at(site::LAST_ALLOCATION_CLOCK),
            shows_purpose: was_watched && !is_a_piece,
        }
    }

    /// Counts the last two times at which a freed block was read, the later first. 0 stands for never.
    /// `last_use` is the clock of its last use; as a read, a copy is dated one later.
    #[inline]
    pub fn count_reads(&self, free: Free, [last, earlier]: [u64; 2], last_use: u64) {
        let Free { site: id, last_allocation, shows_purpose } = free;
        let words = self.record(id, site::WORDS);
        let word = words.at(site::FREED_READ);
        // A read at the site's last allocation is that of the operation which replaces the block, such as `cat` or a copy.
        let has_fed = earlier != 0 || last != 0 && last_use != last_allocation;
        let count = match (word >> site::FED_SHIFT, has_fed) {
            (count, _) if !shows_purpose => count,
            (count, true) => (count + 1).min(3),
            (count, false) => count.saturating_sub(1),
        };
        let is_read_since = last >= last_allocation && last_allocation == words.at(site::LAST_ALLOCATION_CLOCK);
        let read_blocks = word.wrapping_add(is_read_since.into()) & ((1 << site::FED_SHIFT) - 1);
        words.set(site::FREED_READ, count << site::FED_SHIFT | read_blocks);
    }
}
