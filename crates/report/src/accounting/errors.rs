//! Requests that failed, what was on the card then, and whether the program recovered.

use super::makeup;
use crate::grouped;
use crate::model::{self, Purpose, PurposeBytes};
use crate::named::answers::Answers;
use crate::named::{NamedRecording, NamedSite, holdings_by_line, sum_by_line};
use gpuleak_recording::notes::OutOfMemory;
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, End, Memory, SiteKind};

/// A program that makes this many more allocations or launches after an error may count as recovered.
const RECOVERY_STEPS: u64 = 100;

/// The out-of-memory snapshots, oldest first, without those of calls that succeeded on a retry.
pub fn events(recording: &Recording) -> Vec<&OutOfMemory> {
    let notes = &recording.notes;
    let mut events: Vec<_> =
        notes.out_of_memory.iter().filter(|event| !notes.retried.contains(&event.number)).collect();
    events.extend(fatal_refusal(recording));
    events.sort_by_key(|event| event.number);
    events
}

/// A refused segment after which the process failed, with no further allocation and no error from the pool. Some
/// allocators exit or abort when a segment is refused.
fn fatal_refusal(recording: &Recording) -> Option<&OutOfMemory> {
    let has_failed = match recording.end {
        Some(End::Exit(0) | End::Exec | End::Detached) => false,
        Some(_) => true,
        None => !recording.has_writer && !recording.is_copy() && !recording.is_incomplete(),
    };
    let notes = &recording.notes;
    let last = notes.refused_segments.iter().max_by_key(|refusal| (refusal.clock, refusal.elapsed_ms))?;
    let was_followed =
        last.clock < recording.grid.clock() || notes.out_of_memory.iter().any(|it| it.clock >= last.clock);
    (has_failed && !was_followed).then_some(last)
}

/// Whether the program worked on after its last error, for much longer than it used to between errors.
pub fn has_recovered(recording: &Recording, events: &[&OutOfMemory]) -> bool {
    let Some(last) = events.last() else { return true };
    let work = |event: &OutOfMemory| event.clock.saturating_add(event.launches);
    let consecutive = events.windows(2).filter(|pair| pair[0].number.saturating_add(1) == pair[1].number);
    let gaps: Vec<_> = consecutive.map(|pair| work(pair[1]).saturating_sub(work(pair[0]))).collect();
    let recurring_gap = gaps.iter().copied().filter(|_| gaps.len() >= 2).max().unwrap_or(0);
    let since = recording.grid.clock().saturating_add(recording.launches()).saturating_sub(work(last));
    // Work done by other threads does not show that the failed thread recovered.
    since >= RECOVERY_STEPS.max(recurring_gap.saturating_mul(2)) && last.threads_at_work.is_none()
}

/// The last error, unless the program recovered from it.
pub fn unrecovered_error(recording: &Recording) -> Option<&OutOfMemory> {
    let events = events(recording);
    events.last().copied().filter(|_| !has_recovered(recording, &events))
}

/// Whether a site's blocks are in the memory that an error is about. Pinned memory is the host's, whatever the device.
pub fn competes(kind: SiteKind, event: &OutOfMemory) -> bool {
    kind.memory == event.memory && (kind.device == event.device || event.memory == Memory::Pinned)
}

pub fn held_at<'a>(run: &'a NamedRecording, event: &'a OutOfMemory) -> impl Iterator<Item = (NamedSite<'a>, Amount)> {
    let held = event.holdings.iter().filter_map(|&(id, amount)| Some((run.site(id)?, amount)));
    held.filter(|(named, _)| competes(named.site.kind, event))
}

pub fn bytes_at(run: &NamedRecording, event: &OutOfMemory, counts: impl Fn(SiteKind) -> bool) -> u64 {
    held_at(run, event).filter(|(named, _)| counts(named.site.kind)).map(|(_, amount)| amount).sum::<Amount>().bytes
}

/// The request, less what was left of the card or of the pool's cap.
fn shortfall_bytes(run: &NamedRecording, event: &OutOfMemory) -> Option<u64> {
    let reserved_bytes =
        bytes_at(run, event, |kind| kind.is_cuda_block() && kind.pool.unwrap_or(kind.layer) == event.layer);
    let left_bytes = match event.cuda_refused {
        true => event.card_free_bytes.or(event.usage.as_ref().map(|usage| usage.free_bytes)),
        false => (event.cap_left_bytes)
            .or_else(|| Some(run.holders.cap_bytes(event.layer, event.device)?.saturating_sub(reserved_bytes))),
    };
    let (request_bytes, left_bytes) = (event.request_bytes?, left_bytes.filter(|_| event.memory == Memory::Device));
    // A pool's segment may exceed the request, so a request that seems to fit counts as missing in full.
    Some(
        Some(request_bytes.saturating_sub(left_bytes.unwrap_or(0))).filter(|&bytes| bytes > 0).unwrap_or(request_bytes),
    )
}

pub fn describe(run: &NamedRecording, event: &OutOfMemory, recovered: bool) -> model::OutOfMemory {
    let in_use_bytes = bytes_at(run, event, SiteKind::is_in_use);
    let unused_bytes = bytes_at(run, event, SiteKind::is_cuda_block).saturating_sub(in_use_bytes);
    // A CUDA graph keeps its segments for as long as it lives, however empty they are, so they are not cache.
    let captured_bytes = bytes_at(run, event, |kind| kind.captured && kind.pool.is_some());
    let graphs_bytes = event
        .holes
        .as_ref()
        .map_or(u64::MAX, |holes| unused_bytes.saturating_sub(holes.free_bytes))
        .min(captured_bytes)
        .min(unused_bytes);

    let in_use = held_at(run, event).filter(|(named, _)| named.site.kind.is_in_use());
    let share = |alike: Vec<(NamedSite, Amount)>| PurposeBytes {
        purpose: alike[0].0.purpose,
        bytes: alike.iter().map(|part| part.1).sum::<Amount>().bytes,
    };
    let mut by_purpose: Vec<_> = grouped(in_use, |(named, _)| named.purpose).into_iter().map(share).collect();
    by_purpose.push(PurposeBytes { purpose: Purpose::Graphs, bytes: graphs_bytes });
    by_purpose.push(PurposeBytes { purpose: Purpose::Cache, bytes: unused_bytes - graphs_bytes });
    by_purpose.retain(|share| share.bytes > 0);
    by_purpose.sort_by_key(|share| std::cmp::Reverse(share.bytes));

    let pins =
        event.holes.iter().flat_map(|holes| &holes.pinned_by).filter_map(|&(id, bytes)| Some((run.site(id)?, bytes)));
    let request = run.site(event.site).map(|named| named.located.clone()).unwrap_or_default();
    model::OutOfMemory {
        number: event.number,
        place: request.place,
        request_bytes: event.request_bytes,
        shape: event.shape.as_ref().into(),
        layer: event.layer,
        memory: event.memory,
        device: event.device,
        seconds: event.elapsed_ms as f64 / 1000.0,
        recovered,
        shortfall_bytes: shortfall_bytes(run, event),
        in_use_bytes,
        cached_bytes: unused_bytes - graphs_bytes,
        card_free_bytes: event.card_free_bytes.or(event.usage.as_ref().map(|usage| usage.free_bytes)),
        by_purpose,
        makeup: makeup::of_sites(
            run,
            &Answers::after_error(run.recording, event.clock),
            held_at(run, event).map(|(named, amount)| (named, amount.bytes)),
        ),
        largest_hole_bytes: event.holes.as_ref().map(|holes| holes.largest_bytes),
        pinned_by: sum_by_line(run, pins),
        holdings: holdings_by_line(run, held_at(run, event).map(|(named, amount)| (named, amount.bytes))),
        stack: request.stack,
    }
}
