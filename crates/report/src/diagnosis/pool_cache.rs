//! A pool's cache that grows while its arrays do not.

use super::cutoff::Cutoff;
use super::leaks::{Judged, Leak, bytes_per_second};
use super::loops::Loops;
use super::pile::Pile;
use super::{NamedRecording, NamedSite, by_line, code};
use crate::model::{Observation, ObservationKind, Remedy, RemedyKind, Verdict};
use crate::words::{count, size};
use gpuleak_recording::{Layer, Role};

/// So many streams at one line are more than a program overlaps on purpose.
const MANY_STREAMS: u64 = 8;

/// What the pool of these segments holds beyond the most that its arrays ever needed.
fn excess_bytes(run: &NamedRecording, first: &NamedSite) -> u64 {
    let kind = first.site.kind;
    let is_the_pools = |it: &NamedSite| {
        (it.site.kind.pool, it.site.kind.memory, it.site.kind.device) == (kind.pool, kind.memory, kind.device)
    };
    let reserved_bytes = run.sites().filter(is_the_pools).map(|it| it.site.live.bytes).fold(0, u64::saturating_add);
    let account = run.recording.accounts.iter().find(|it| (it.device, it.memory) == (kind.device, kind.memory));
    reserved_bytes.saturating_sub(account.map_or(u64::MAX, |account| account.pool_peak_bytes))
}

/// Whether a line's segments are mostly filled by its own arrays, as those that a first step takes are.
fn is_needed(run: &NamedRecording, segments: &[NamedSite]) -> bool {
    let arrays = run.sites().filter(|it| it.site.kind.is_array() && it.located.place == segments[0].located.place);
    let needed_bytes = arrays.map(|it| it.site.bytes_at_peak.max(it.site.live.bytes)).fold(0, u64::saturating_add);
    needed_bytes > segments.iter().map(|it| it.site.live.bytes).fold(0, u64::saturating_add) / 2
}

pub fn judge<'a>(run: &'a NamedRecording, judged: &mut Judged<'a>) {
    let (loops, cutoff) = (Loops::of(run), Cutoff::end(run));
    let streams = run.recording.notes.uses.iter().max_by_key(|uses| uses.clock).map_or(&[][..], |uses| &uses.streams);
    let streams_of = |named: &NamedSite| streams.iter().find(|it| it.0 == named.site.id).map_or(1, |it| it.1);
    // MXNet's pool has a rule of its own, and a graph keeps its segments on purpose.
    let is_segment = |it: &NamedSite| {
        it.site.kind.role == Role::Segment && it.site.kind.pool != Some(Layer::MxNet) && !it.site.kind.captured
    };
    for line in by_line(run.sites().filter(is_segment).filter(|it| it.site.live.blocks > 0)) {
        let Some(&largest) = line.iter().max_by_key(|named| named.site.live.bytes) else { continue };
        let (Some(pile), Some(pool)) = (Pile::of(run, &loops, &cutoff, &[largest]), largest.site.kind.pool) else {
            continue;
        };
        let (amount, streams) = (pile.held.amount, streams_of(&largest));
        if excess_bytes(run, &largest) < amount.bytes / 2 || !run.is_sizeable(largest.site.kind, amount.bytes) {
            continue;
        }
        let grew =
            format!("{}'s cache grew by {} in {}", pool.title(), size(amount.bytes), count(amount.blocks, "segment"));
        // PyTorch hands out 32 streams in turn, so a new stream for each call levels off there, with all of them stranded.
        let made_at = code::new_stream(run, &largest.located.stack);
        if streams >= MANY_STREAMS && (made_at.is_some() || !pile.has_stopped) {
            let evidence = format!("{grew}, on {streams} different streams; what one stream frees, no other can use");
            let text = "Make one Stream and reuse it, in place of a new one for each call.";
            let remedy = Remedy::new(RemedyKind::Stream, text, Some(amount.bytes - amount.bytes / streams));
            let mut finding =
                largest.finding(Verdict::Leak, amount, evidence, vec![Remedy { enough: Some(true), ..remedy }]);
            (finding.layer, finding.stored_at) = (pool, made_at);
            finding.bytes_per_second = bytes_per_second(run, &pile.growth).filter(|_| !pile.has_stopped);
            judged.leaks.push(Leak { finding, sites: vec![largest], is_certain: true, is_ongoing: !pile.has_stopped });
        } else if !is_needed(run, &line) {
            let text = format!(
                "{grew}, beyond what its arrays need. No leak: it is given back when the pool runs short. If others need it: {}",
                pool.facts().against_hoarding
            );
            let place = largest.located.place.clone();
            judged.observations.push(Observation { kind: ObservationKind::Growth, place, bytes: amount.bytes, text });
        }
    }
}
