//! The last events of a run, in a ring, and the lists of live blocks that they are replayed on.

use crate::RecordId;

/// The ring is made of this many records, each added when it is first needed.
pub(crate) const CHUNKS: usize = 32;
pub(crate) const CHUNK_EVENTS: u64 = 2048;
/// How many events the ring holds.
pub const KEPT_EVENTS: u64 = CHUNKS as u64 * CHUNK_EVENTS;
/// A process with more live arrays and segments than this has no list of them.
pub const MOST_LISTED_BLOCKS: usize = 250_000;

const ADDRESS_BITS: u32 = 48;
const LAP_SHIFT: u32 = ADDRESS_BITS + 2;
const SIZE_BITS: u32 = 39;

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A block or an array was counted.
    Allocated,
    /// A block or an array was freed.
    Freed,
    /// A pool's segment got this address.
    Placed,
    /// A pool's segment was removed from this address.
    Removed,
}

/// One change. A list of live blocks is the events that made them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub action: Action,
    /// The site that allocated the block.
    pub site: RecordId,
    /// The block's address. 0 for a CUDA block, which is counted before it has one.
    pub address: u64,
    /// The block's size.
    pub bytes: u64,
}

/// Marks an event with its turn of the ring, so that a reader can tell one that was written over. Never 0.
#[inline(always)]
pub(crate) fn lap_of(number: u64) -> u64 {
    (number / KEPT_EVENTS) % (1 << 13) * 2 + 1
}

impl Event {
    #[inline(always)]
    pub(crate) fn pack(self, lap: u64) -> [u64; 2] {
        let place = self.address & ((1 << ADDRESS_BITS) - 1) | (self.action as u64) << ADDRESS_BITS | lap << LAP_SHIFT;
        [place, self.bytes.min((1 << SIZE_BITS) - 1) | u64::from(self.site.0) << SIZE_BITS]
    }

    /// The event and its lap.
    pub(crate) fn unpack([place, size]: [u64; 2]) -> (Self, u64) {
        let actions = [Action::Allocated, Action::Freed, Action::Placed, Action::Removed];
        let event = Self {
            action: actions[(place >> ADDRESS_BITS) as usize % actions.len()],
            site: RecordId((size >> SIZE_BITS) as u32),
            address: place & ((1 << ADDRESS_BITS) - 1),
            bytes: size & ((1 << SIZE_BITS) - 1),
        };
        (event, place >> LAP_SHIFT)
    }
}
