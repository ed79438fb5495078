//! Requests that failed, whether the program recovered, and why the last one failed.

use super::leaks::Leak;
use super::{Case, holdings_by_line};
use crate::model::{self, Finding, Verdict};
use crate::views::words::size;
use gpuleak_recording::notes::{Note, OutOfMemory};
use gpuleak_recording::{Amount, Memory};

/// A program that makes this many more allocations has worked on.
const RECOVERY_ALLOCATIONS: u64 = 100;

/// The stored snapshots, oldest first, without those of calls that succeeded when made again.
pub fn events<'a>(case: &Case<'a>) -> Vec<&'a OutOfMemory> {
    let event = |note: &'a Note| if let Note::OutOfMemory(event) = note { Some(event) } else { None };
    let mut events: Vec<_> = case.recording.notes.iter().filter_map(event).collect();
    let was_retried =
        |number| case.recording.notes.iter().any(|note| matches!(note, Note::Retried(retried) if *retried == number));
    events.retain(|event| !was_retried(event.number));
    events.sort_by_key(|event| event.number);
    events
}

/// Whether the program worked on after its last error, for much longer than it used to between errors.
pub fn has_recovered(events: &[&OutOfMemory], clock: u64) -> bool {
    let Some(last) = events.last() else { return true };
    let consecutive = events.windows(2).filter(|pair| pair[0].number + 1 == pair[1].number);
    let gaps: Vec<_> = consecutive.map(|pair| pair[1].clock.saturating_sub(pair[0].clock)).collect();
    let recurring_gap = gaps.iter().copied().filter(|_| gaps.len() >= 2).max().unwrap_or(0);
    clock.saturating_sub(last.clock) >= RECOVERY_ALLOCATIONS.max(recurring_gap.saturating_mul(2))
}

pub fn describe(case: &Case, event: &OutOfMemory, recovered: bool) -> model::OutOfMemory {
    let held = || {
        let held = event.holdings.iter().filter_map(|&(id, amount)| Some((case.suspect(id)?, amount)));
        held.filter(|(suspect, _)| {
            let kind = suspect.site.kind;
            kind.memory == event.memory && (kind.device == event.device || event.memory == Memory::Pinned)
        })
    };
    let total = |counts: fn(gpuleak_recording::SiteKind) -> bool| {
        held().filter(|(suspect, _)| counts(suspect.site.kind)).map(|(_, amount)| amount).sum::<Amount>().bytes
    };
    let in_use_bytes = total(|kind| kind.is_in_use());
    let request = case.suspect(event.site).map(|suspect| suspect.located.clone()).unwrap_or_default();
    model::OutOfMemory {
        number: event.number,
        place: request.place,
        request_bytes: event.request_bytes,
        layer: event.layer,
        memory: event.memory,
        device: event.device,
        seconds: event.elapsed_ms as f64 / 1000.0,
        recovered,
        in_use_bytes,
        cached_bytes: total(|kind| kind.is_cuda_block()).saturating_sub(in_use_bytes),
        card_free_bytes: event.card_free_bytes,
        holdings: holdings_by_line(held().map(|(suspect, amount)| (suspect, amount.bytes))),
        stack: request.stack,
    }
}

/// The findings for an error that the program did not recover from, the cause first.
pub fn explain(case: &Case, event: &OutOfMemory, described: &model::OutOfMemory, leaks: &[Leak]) -> Vec<Finding> {
    let request_bytes = event.request_bytes.unwrap_or(0);
    let card_bytes =
        event.device.and_then(|device| case.device(device)?.total_bytes).filter(|_| event.memory == Memory::Device);
    let leak = leaks.iter().find(|leak| {
        let on_device = leak
            .sites
            .iter()
            .all(|suspect| (suspect.site.kind.device, suspect.site.kind.memory) == (event.device, event.memory));
        on_device
            && leak.amount().bytes >= request_bytes.min(described.in_use_bytes / 2).max(described.in_use_bytes / 10)
    });
    let (verdict, advice) = match (card_bytes, leak) {
        (Some(card_bytes), _) if request_bytes > card_bytes => {
            (Verdict::OomTooBigRequest, "No card of this size can hold that. Check the shapes and sizes on this line.")
        }
        (_, Some(_)) => (Verdict::OomLeak, "This request is not the cause; it only came last."),
        _ => (Verdict::OomWorkingSet, "The work does not fit. Use a smaller batch or input, or hold less at once."),
    };
    let evidence = format!("asked for {} with {} in use", size(request_bytes), size(described.in_use_bytes));
    let amount = Amount { bytes: request_bytes, blocks: 1 };
    let request = case.suspect(event.site).map(|suspect| suspect.finding(verdict, amount, evidence, advice.into()));
    leak.filter(|_| verdict == Verdict::OomLeak)
        .and_then(|leak| leak.finding(verdict))
        .into_iter()
        .chain(request)
        .collect()
}
