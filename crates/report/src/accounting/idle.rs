//! The definition of *idle* for a site: none of the later half of the watched launches used its blocks.

use foldhash::HashMap;
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{SiteUse, Uses};
use gpuleak_recording::read::Recording;

/// With fewer launches than this in each half, the run is too short to call any site idle.
pub const LEAST_LAUNCHES: u64 = 16;

/// Whether each site was idle in one snapshot of uses. A site is left out if its uses may have been hidden.
pub fn by_site(recording: &Recording, uses: &Uses) -> HashMap<RecordId, bool> {
    let sums = || uses.sites.iter().filter(|sum| sum.clock == uses.clock);
    let half = sums().map(|sum| sum.last_launches / 2).max().filter(|&half| half >= LEAST_LAUNCHES);
    let judge = |sum: &SiteUse| {
        let is_seen = sum.seen_bytes == sum.bytes && recording.sees_uses_since(sum.last_clock);
        let is_idle = sum.last_launches < half?;
        (sum.bytes > 0 && (is_seen || !is_idle)).then_some((sum.site, is_idle))
    };
    sums().filter_map(judge).collect()
}
