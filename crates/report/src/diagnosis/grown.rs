//! Everything that takes the card and can grow: arrays and blocks, the driver's handles, and pools' caches.

use super::cutoff::Cutoff;
use super::leaks::{self, Judged};
use super::{NamedRecording, handles, mxnet, pool_cache};
use std::cmp::Reverse;

/// The largest first.
pub fn judge<'a>(run: &'a NamedRecording, cutoff: &Cutoff) -> Judged<'a> {
    let (observations, queued) = mxnet::observe(run);
    let mut judged = leaks::find(run, cutoff, &queued);
    judged.observations.extend(observations);
    handles::judge(run, &mut judged);
    pool_cache::judge(run, &mut judged);
    judged.leaks.sort_by_key(|leak| Reverse(leak.finding.amount.bytes));
    judged.observations.sort_by_key(|observation| Reverse(observation.bytes));
    judged
}
