//! When blocks were used, as the arguments of launches and copies show it.
//!
//! Arguments do not say what a kernel reads and what it writes. So a use counts as a *read* if it is a copy's source, or if
//! something else has been allocated since the block was: the operation that fills a block comes at once.

use crate::RecordId;
use serde::{Deserialize, Serialize};

/// The live blocks at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Uses {
    /// When, in allocations.
    pub clock: u64,
    /// How many launches had been watched by then.
    pub launches: Option<u64>,
    /// The sites that hold most, and those that held a pile in an earlier snapshot.
    pub sites: Vec<SiteUse>,
    /// For sites of segments, how many different streams were the first to use one.
    pub streams: Vec<(RecordId, u64)>,
}

/// One site's live blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteUse {
    /// The site.
    pub site: RecordId,
    /// When this was noted, in allocations.
    pub clock: u64,
    /// What it held.
    pub bytes: u64,
    /// The part that was ever seen in use. Nothing, if an address of the site's was copied to the card.
    pub seen_bytes: u64,
    /// An even sample of its blocks, the oldest first.
    pub blocks: Vec<BlockUse>,
    /// The part that was read since the site's last allocation. Only recordings without a sample have this.
    #[serde(skip_serializing)]
    pub read_bytes: u64,
    /// The part that was read repeatedly while the site kept growing. Only recordings without a sample have this.
    #[serde(skip_serializing)]
    pub reread_bytes: u64,
    /// The latest use of any of its blocks, in allocations.
    pub last_clock: u64,
    /// How many launches had been watched by then.
    pub last_launches: u64,
}

/// When one block was allocated and read, in allocations. A read time of 0 means never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub struct BlockUse {
    /// When it was allocated.
    pub birth: u64,
    /// When it was last read.
    pub last_read: u64,
    /// When it was read before that.
    pub earlier_read: u64,
}

impl From<[u64; 3]> for BlockUse {
    fn from([birth, last_read, earlier_read]: [u64; 3]) -> Self {
        Self { birth, last_read, earlier_read }
    }
}

impl From<BlockUse> for [u64; 3] {
    fn from(block: BlockUse) -> Self {
        [block.birth, block.last_read, block.earlier_read]
    }
}
