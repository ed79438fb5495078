//! Frameworks that are seen only at the CUDA layer.

use super::{NamedRecording, NamedSite};
use gpuleak_recording::{Layer, Memory};
use std::collections::BTreeSet;

/// Numba frees arrays in batches of this many, by default.
const NUMBA_PENDING_FREES: u64 = 10;

/// How many of a site's live blocks may be dead already, and only waiting for their framework to free them.
pub fn frees_in_waiting(named: &NamedSite) -> u64 {
    let is_numba =
        named.site.kind.layer == Layer::Cuda && named.located.stack.iter().any(|frame| frame.tags.is_numba_driver);
    if is_numba { NUMBA_PENDING_FREES } else { 0 }
}

/// Names the pools that hold device memory and have no adapter.
pub fn blind_spots(run: &NamedRecording) -> impl Iterator<Item = String> {
    let is_plain_block = |named: &NamedSite| {
        let kind = named.site.kind;
        kind.layer == Layer::Cuda && kind.is_in_use() && kind.memory != Memory::Pinned
    };
    let pool_of = |named: NamedSite| named.located.stack.iter().find_map(|frame| frame.tags.unfollowed_pool);
    let mut names: BTreeSet<_> = run.sites().filter(is_plain_block).filter_map(pool_of).collect();
    // Some releases of a pool have an adapter.
    names.retain(|&name| run.sites().all(|named| named.site.kind.layer.title() != name));
    names.into_iter().map(|name| {
        format!("If {name} keeps a pool, its arrays are not seen, and the line that grew the pool is blamed.")
    })
}
