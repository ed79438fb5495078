//! Streams, modules and executable graphs that pile up. No allocation call shows their memory.

use super::{Judged, Leak};
use crate::accounting::card;
use crate::diagnosis::finding_at;
use crate::diagnosis::owners::{Key, Moment, Owner, Trend};
use crate::diagnosis::thresholds::{CERTAIN_ROUNDS, is_sizeable};
use crate::model::{Observation, ObservationKind, Remedy, RemedyKind, RowKind, Verdict, is_users_cuda_call};
use crate::words::{count, size};
use gpuleak_recording::Amount;

/// What each kind is called, and its cure for a program that makes them itself and for one whose framework does.
fn words(row: RowKind) -> [&'static str; 3] {
    match row {
        RowKind::Streams => [
            "stream",
            "Call cudaStreamDestroy on each stream when its work is done, or make a few and reuse them.",
            "Make a few streams and reuse them.",
        ],
        RowKind::Graphs => [
            "executable graph",
            "Call cudaGraphExecDestroy on each, or keep one and change it with cudaGraphExecUpdate.",
            "A graph is recorded for each new shape or function. Pad the inputs to a few fixed shapes.",
        ],
        _ => [
            "module",
            "Load each kernel once and reuse it, or release it with cuModuleUnload or cuLibraryUnload.",
            "A kernel is compiled for each new shape or function. Compile once, and pad the inputs to a few fixed shapes.",
        ],
    }
}

pub fn judge<'a>(moment: &Moment<'a>, judged: &mut Judged<'a>) {
    let run = moment.run;
    for named in run.handles().filter(|named| named.site.live.blocks > 0) {
        let Some(owner) = Owner::of(moment, Key::Line(&named.located.place), vec![named]) else { continue };
        let Some((row, bytes)) = card::bytes_of_handles(run, &named) else { continue };
        let is_own = is_users_cuda_call(&named.located.stack);
        let is_set_up = owner.trend == Trend::InOneStep || owner.trend == Trend::InOneGo && (owner.is_over || !is_own);
        // One call of a library may load a handful of modules.
        let is_few = !is_own && named.site.live.blocks < CERTAIN_ROUNDS;
        if is_set_up || is_few || !is_sizeable(run, named.site.kind, bytes) {
            continue;
        }
        let ([noun, own_cure, other_cure], blocks) = (words(row), named.site.live.blocks);
        let cure = if is_own { own_cure } else { other_cure };
        let evidence = format!("{} never destroyed, for which the driver holds {}", count(blocks, noun), size(bytes));
        // PyTorch makes its whole pool of streams when the first is asked for, and the program cannot make it smaller.
        let is_a_pool = !is_own && named.site.first_allocation_launches == named.site.last_allocation_launches;
        if owner.is_over && is_a_pool {
            continue;
        } else if owner.is_over {
            let (text, place) =
                (format!("{evidence}. No leak: their number levelled off. {cure}"), named.located.place.clone());
            judged.observations.push(Observation {
                kind: ObservationKind::Growth,
                place,
                bytes,
                text,
                is_ongoing: false,
            });
            continue;
        }
        let remedy = Remedy::estimated(RemedyKind::Release, cure, bytes, bytes);
        let mut finding = finding_at(named, Verdict::Leak, Amount { bytes, blocks }, evidence, vec![remedy]);
        finding.row = Some(row);
        finding.bytes_per_second =
            owner.size.bytes_per_second(run).map(|handles| handles * bytes as f64 / blocks as f64);
        judged.leaks.push(Leak { finding, sites: vec![named], is_certain: true, is_ongoing: true });
    }
}
