//! The moment up to which a run is judged.

use super::{NamedRecording, NamedSite};
use gpuleak_recording::notes::OutOfMemory;
use gpuleak_recording::read::Site;
use gpuleak_recording::{Amount, RecordId};
use std::collections::HashMap;

/// The moment up to which a run is judged: its end, or an out-of-memory error.
pub struct Cutoff {
    pub clock: u64,
    pub launches: u64,
    holdings: Option<HashMap<RecordId, Amount>>,
}

/// Whether most of a site's blocks were freed after its last allocation, as when `main()` returns.
pub fn had_final_release(site: &Site) -> bool {
    /// So many may be only the last step's temporaries.
    const TEMPORARY_BLOCKS: u64 = 3;
    let freed_blocks = site.after_last_allocation.blocks.saturating_sub(site.live.blocks);
    freed_blocks > site.live.blocks && (site.live.blocks == 0 || freed_blocks > TEMPORARY_BLOCKS)
}

/// What a site held before any final release.
pub fn kept(site: &Site) -> Amount {
    if had_final_release(site) { site.after_last_allocation } else { site.live }
}

impl Cutoff {
    pub fn end(run: &NamedRecording) -> Self {
        Self { clock: run.recording.grid.clock(), launches: run.recording.launches(), holdings: None }
    }

    pub fn of(run: &NamedRecording, error: &OutOfMemory) -> Self {
        let holdings = Some(error.holdings.iter().copied().collect());
        Self { clock: error.clock.min(run.recording.grid.clock()), launches: error.launches, holdings }
    }

    pub fn is_error(&self) -> bool {
        self.holdings.is_some()
    }

    pub fn follows_final_release(&self, site: &Site) -> bool {
        !self.is_error() && had_final_release(site)
    }

    pub fn kept_by(&self, sites: &[NamedSite]) -> Amount {
        let kept = |site: &Site| {
            self.holdings.as_ref().map_or_else(|| kept(site), |held| held.get(&site.id).copied().unwrap_or_default())
        };
        sites.iter().map(|named| kept(named.site)).sum()
    }
}
