//! Two ways in which MXNet's memory grows without a leak: a queue of work, and a pool that hoards.

use super::cutoff::{Cutoff, summed_history};
use super::growth::{self, Growth};
use super::{NamedRecording, NamedSite, by_line};
use crate::grouped;
use crate::model::{Observation, ObservationKind};
use crate::words::{count, size};
use gpuleak_recording::notes::Backlog;
use gpuleak_recording::{Amount, Layer, RecordId};
use std::collections::{HashMap, HashSet};

/// Fewer blocks cannot show growth. They are what the last step leaves behind.
const LEFTOVER_BLOCKS: u64 = 5;
/// One operator holds only a few arrays of one line.
const ARRAYS_PER_OPERATOR: u64 = 4;
/// Rounding and a few phases with their own sizes can take a pool to this many times its arrays' peak.
const ORDINARY_POOL_FACTOR: u64 = 4;
/// A line that took fewer segments is not meeting ever-new sizes.
const HOARDED_SEGMENTS: u64 = 16;

/// The growth that MXNet's queue or its pool explains. Also gives the sites whose growth is only a backlog.
pub fn observe(run: &NamedRecording) -> (Vec<Observation>, HashSet<RecordId>) {
    let arrays = || run.sites().filter(|named| named.site.kind.layer == Layer::MxNet);
    let (mut observations, mut queued) = (Vec::new(), HashSet::new());
    if let Some(backlog) = longest_backlog(run) {
        let left_after = backlog.holdings_after.as_ref().map(|holdings| holdings.iter().copied().collect());
        for line in by_line(arrays()).iter().filter(|line| is_held_by(backlog, left_after.as_ref(), run, line)) {
            queued.extend(line.iter().map(|named| named.site.id));
            observations.push(describe_backlog(run, backlog, line));
        }
    }
    let segments = run.sites().filter(|named| named.site.kind.pool == Some(Layer::MxNet));
    for pool in grouped(segments, |named| named.site.kind.device) {
        let arrays: Vec<_> = arrays().filter(|array| array.site.kind.device == pool[0].site.kind.device).collect();
        observations.extend(hoarding(run, &pool, &arrays));
    }
    (observations, queued)
}

fn kept_by(run: &NamedRecording, sites: &[NamedSite]) -> Amount {
    Cutoff::end(run).held_by(run, sites).amount
}

fn growth_of(run: &NamedRecording, sites: &[NamedSite]) -> Option<Growth> {
    let (held, began) =
        (Cutoff::end(run).held_by(run, sites), sites.iter().map(|it| it.site.first_allocation_clock).min()?);
    let growth = growth::find(&run.recording.grid, &summed_history(run, sites), began, held.until, held.amount.bytes)?;
    (growth.certain_rises >= LEFTOVER_BLOCKS as usize && !growth.has_ended_by(held.until, growth.certain_rises as u64))
        .then_some(growth)
}

/// The library notes a backlog only if it is longer than all before, so the latest is the longest.
fn longest_backlog<'a>(run: &NamedRecording<'a>) -> Option<&'a Backlog> {
    run.recording.notes.backlogs.iter().max_by_key(|note| (note.clock, note.holdings_after.is_some()))
}

/// Whether a line grew while the queue was never empty, and gave that back if the queue then emptied.
fn is_held_by(
    backlog: &Backlog,
    left_after: Option<&HashMap<RecordId, Amount>>,
    run: &NamedRecording,
    line: &[NamedSite],
) -> bool {
    let Some(growth) = growth_of(run, line) else { return false };
    let amount = kept_by(run, line);
    let is_during = backlog.since <= growth.since.midpoint(growth.last_rise);
    let is_deep_enough = backlog.most_operators.saturating_mul(ARRAYS_PER_OPERATOR) >= amount.blocks;
    let went_with_the_queue = left_after.is_none_or(|holdings| {
        let left: Amount = line.iter().filter_map(|named| holdings.get(&named.site.id).copied()).sum();
        backlog.clock >= growth.last_rise
            && (left.blocks < LEFTOVER_BLOCKS || left.bytes <= amount.bytes.saturating_sub(growth.certain_bytes / 2))
    });
    is_during && is_deep_enough && went_with_the_queue
}

fn describe_backlog(run: &NamedRecording, backlog: &Backlog, line: &[NamedSite]) -> Observation {
    let amount = kept_by(run, line);
    let outcome = match backlog.holdings_after {
        Some(_) => "They were freed when the queue emptied.",
        None => "The queue never emptied, so it could hide a leak.",
    };
    let text = format!(
        "Work was queued faster than it ran: {}, {}, piled up behind {}. {outcome} Call mx.nd.waitall() once a step.",
        count(amount.blocks, "array"),
        size(amount.bytes),
        count(backlog.most_operators, "pending operator"),
    );
    Observation { kind: ObservationKind::Backlog, place: line[0].located.place.clone(), bytes: amount.bytes, text }
}

/// A pool far larger than its arrays ever were, which still took segments in the later half of the run.
fn hoarding(run: &NamedRecording, pool: &[NamedSite], arrays: &[NamedSite]) -> Option<Observation> {
    let kind = pool.first()?.site.kind;
    let account = run.recording.accounts.iter().find(|it| (it.device, it.memory) == (kind.device, kind.memory))?;
    // Not the final size, since a pool empties itself when the card is full.
    let reserved_bytes = summed_history(run, pool).iter().map(|range| range.least).max()?;
    if reserved_bytes <= account.pool_peak_bytes.saturating_mul(ORDINARY_POOL_FACTOR)
        || growth_of(run, arrays).is_some()
    {
        return None;
    }
    let taken = |line: &[NamedSite]| line.iter().map(|named| named.site.allocated).sum::<Amount>();
    let is_late = |named: &NamedSite| named.site.last_allocation_clock >= run.recording.grid.clock() / 2;
    let line = by_line(pool.iter().copied())
        .into_iter()
        .filter(|line| taken(line).blocks >= HOARDED_SEGMENTS && line.iter().any(is_late))
        .max_by_key(|line| taken(line).bytes)?;
    let text = format!(
        "MXNet's pool grew to {} for arrays that never exceeded {}: it keeps a block of every size it meets. \
         Set MXNET_GPU_MEM_POOL_TYPE=Round, or pad to a few fixed shapes.",
        size(reserved_bytes),
        size(account.pool_peak_bytes),
    );
    let bytes = reserved_bytes - account.pool_peak_bytes;
    Some(Observation { kind: ObservationKind::PoolHoarding, place: line[0].located.place.clone(), bytes, text })
}
