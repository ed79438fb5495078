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
    /// The sites that hold most, and those that held a pile at an earlier look.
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
    /// The part that was read since the site's last allocation.
    pub read_bytes: u64,
    /// The part that was read after the site had made several more blocks.
    pub revisited_bytes: u64,
    /// The part for which that happened twice in a row, as to a list that is summed up in every epoch.
    pub reread_bytes: u64,
    /// The latest use of any, in allocations.
    pub last_clock: u64,
    /// How many launches had been watched by then.
    pub last_launches: u64,
}
