//! Streams, modules and executable graphs that pile up. No allocation call shows their memory.

use super::card::{self, kind_of_call};
use super::cutoff::Cutoff;
use super::leaks::{Judged, Leak, bytes_per_second};
use super::loops::Loops;
use super::pile::{Pile, TELLING_LAUNCHES};
use super::{NamedRecording, NamedSite};
use crate::model::{Observation, ObservationKind, Remedy, RemedyKind, RowKind, Verdict, is_users_cuda_call};
use crate::words::{count, size};
use gpuleak_recording::{Amount, Role};

fn row_of(run: &NamedRecording, named: &NamedSite) -> Option<RowKind> {
    Some(kind_of_call(&run.recording.text(named.site.origin.call)?).0)
}

/// The driver takes memory in chunks and in later calls, so a site gets its handles' share of the whole row.
fn bytes_of(run: &NamedRecording, named: &NamedSite, row: RowKind) -> Option<u64> {
    let device = named.site.kind.device?;
    let is_alike = |other: &NamedSite| other.site.kind.device == Some(device) && row_of(run, other) == Some(row);
    // Libraries load thousands of kernels for good, so of a library's modules only what their own line took counts.
    let is_shared = row != RowKind::Kernels || is_users_cuda_call(&named.located.stack);
    let counts = |other: &NamedSite| is_alike(other) && (is_shared || other.located.place == named.located.place);
    let overheads = card::sample(run, device).overheads;
    let taken = overheads.iter().filter(|&&(site, _)| run.site(site).is_some_and(|it| counts(&it)));
    let bytes: f64 = taken.map(|&(_, bytes)| bytes as f64).sum();
    let handles = run.sites().filter(|other| other.site.kind.role == Role::Handle && counts(other));
    Some(
        (bytes * named.site.live.blocks as f64 / handles.map(|other| other.site.live.blocks as f64).sum::<f64>())
            as u64,
    )
}

pub fn judge<'a>(run: &'a NamedRecording, judged: &mut Judged<'a>) {
    let (loops, cutoff) = (Loops::of(run), Cutoff::end(run));
    for named in run.sites().filter(|named| named.site.kind.role == Role::Handle && named.site.live.blocks > 0) {
        let (Some(pile), Some(row)) = (Pile::of(run, &loops, &cutoff, &[named]), row_of(run, &named)) else { continue };
        let is_set_up = !pile.has_work_between
            && pile.launches_between() < TELLING_LAUNCHES
            && (pile.has_stopped || !is_users_cuda_call(&named.located.stack));
        let bytes = bytes_of(run, &named, row).filter(|&bytes| !is_set_up && run.is_sizeable(named.site.kind, bytes));
        let Some(bytes) = bytes else { continue };
        let (noun, cure) = match row {
            RowKind::Streams => {
                ("stream", "Call cudaStreamDestroy on each stream when its work is done, or make a few and reuse them.")
            }
            RowKind::Graphs => (
                "executable graph",
                "Call cudaGraphExecDestroy on each, or keep one and change it with cudaGraphExecUpdate.",
            ),
            _ => {
                ("module", "Load each kernel once and reuse it, or release it with cuModuleUnload or cuLibraryUnload.")
            }
        };
        let blocks = named.site.live.blocks;
        let evidence = format!("{} never destroyed, for which the driver holds {}", count(blocks, noun), size(bytes));
        if pile.has_stopped {
            let text = format!("{evidence}. No leak: their number levelled off. {cure}");
            let place = named.located.place.clone();
            judged.observations.push(Observation { kind: ObservationKind::Growth, place, bytes, text });
            continue;
        }
        let remedy = Remedy { enough: Some(true), ..Remedy::new(RemedyKind::Release, cure, Some(bytes)) };
        let mut finding = named.finding(Verdict::Leak, Amount { bytes, blocks }, evidence, vec![remedy]);
        finding.bytes_per_second =
            bytes_per_second(run, &pile.growth).map(|handles| handles * bytes as f64 / blocks as f64);
        judged.leaks.push(Leak { finding, sites: vec![named], is_certain: true, is_ongoing: true });
    }
}
