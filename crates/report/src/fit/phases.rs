//! The peak of each phase of a trace: set-up, training and evaluation.

use super::replay::Replay;
use super::trace::{TICK, Tensor, Trace};
use crate::model::{CodeOrigin, Frame, Phase, PhaseKind, Place};
use foldhash::{HashMap, HashSet};
use gpuleak_recording::RecordId;
use gpuleak_recording::trace::Moment;

/// An optimizer's state is complete only from its second step on, so a peak's step is named only after this many.
const EARLY_STEPS: u32 = 3;
/// Steps whose peaks differ by less than one part in this many are alike.
const ALIKE: u64 = 20;

/// The first sites of evaluation calls, which save no tensors and, unlike a frozen teacher's calls, skip most steps.
fn evaluating_sites(trace: &Trace, step_at: impl Fn(u32) -> u32) -> HashSet<RecordId> {
    let (mut steps, mut saving) = (HashMap::<RecordId, HashSet<u32>>::default(), HashSet::default());
    // For a repeated step the trace keeps only the tensors that outlived it, so skip such incomplete calls.
    let starts: HashSet<_> = trace.times(Moment::Call).map(|time| time + TICK).collect();
    let is_whole = |call: &&[Tensor]| (0..=1).any(|shapes| starts.contains(&(call[0].span.born - shapes * TICK)));
    for call in trace.tensors.chunk_by(|one, other| one.call == other.call).filter(is_whole) {
        let site = call[0].named.site.id;
        steps.entry(site).or_default().insert(step_at(call[0].span.born));
        // A tensor made after a call may be saved by the next call as its input, so count only those in a module.
        saving.extend(call.iter().any(|it| it.is_saved() && it.is_in_module || it.is_of_backward()).then_some(site));
    }
    let all = HashSet::from_iter(steps.values().flatten()).len().max(2);
    steps.into_iter().filter(|(site, own)| !saving.contains(site) && own.len() * 2 <= all).map(|it| it.0).collect()
}

/// The user's innermost line outside any module, preferring one that `other`, a tensor of another phase, lacks.
fn caller_of(tensor: &Tensor, other: Option<&Tensor>) -> Option<Place> {
    let around = tensor.named.split_at_model_call().map_or(&tensor.named.located.stack[..], |[_, around]| around);
    let own = around.iter().filter(|it| it.origin == CodeOrigin::User && it.line.is_some());
    let others = other.map_or(&[][..], |it| &it.named.located.stack);
    let is_shared = |frame: &Frame| others.iter().any(|it| (&it.file, it.line) == (&frame.file, frame.line));
    let frame = own.clone().find(|frame| !is_shared(frame)).or(own.clone().next())?;
    Some(Place { file: frame.file.clone(), line: frame.line, function: frame.function.clone(), ..Place::default() })
}

pub fn find(trace: &Trace) -> Vec<Phase> {
    let ends: Vec<_> = trace.times(Moment::OptimizerEnd).collect();
    let step_at = |time: u32| ends.partition_point(|&end| end < time) as u32 + 1;
    let (evaluating, is_training) = (evaluating_sites(trace, step_at), trace.is_training());
    let has_calls = trace.times(Moment::Call).next().is_some();
    let mut deaths: Vec<_> = trace.tensors.iter().map(|it| (it.span.died, it.block_bytes)).collect();
    deaths.sort_unstable();
    let (mut deaths, mut live_bytes, mut phases) =
        (deaths.into_iter().peekable(), 0u64, Vec::<(Phase, &Tensor)>::new());
    for call in trace.tensors.chunk_by(|one, other| one.call == other.call) {
        let kind = match is_training {
            _ if call[0].call == 0 && has_calls => PhaseKind::SetUp,
            true if has_calls && evaluating.contains(&call[0].named.site.id) => PhaseKind::Evaluation,
            true => PhaseKind::Training,
            false if has_calls => PhaseKind::Inference,
            false => PhaseKind::SetUp,
        };
        let position = phases.iter().position(|it| it.0.kind == kind).unwrap_or_else(|| {
            phases.push((Phase { kind, peak_bytes: 0, step: None, place: None }, &call[0]));
            phases.len() - 1
        });
        let (phase, at_peak) = &mut phases[position];
        for tensor in call {
            while let Some((_, bytes)) = deaths.next_if(|&(time, _)| time < tensor.span.born) {
                live_bytes = live_bytes.saturating_sub(bytes);
            }
            live_bytes = live_bytes.saturating_add(tensor.block_bytes);
            if live_bytes > phase.peak_bytes {
                (phase.peak_bytes, *at_peak) = (live_bytes, tensor);
            }
        }
    }
    let early_end = ends.get(EARLY_STEPS as usize - 1).copied().unwrap_or(u32::MAX);
    let early = trace.tensors.iter().filter(|it| it.span.born < early_end);
    let early_bytes = Replay::new(early.map(|it| it.span)).peak(1.0).0;
    let describe = |(phase, at_peak): (Phase, &Tensor)| {
        let is_late = phase.kind == PhaseKind::Training && phase.peak_bytes > early_bytes + early_bytes / ALIKE;
        let step = Some(step_at(at_peak.span.born)).filter(|&step| is_late && step > EARLY_STEPS);
        let is_alike = |it: &&Tensor| it.is_saved() && it.named.located.place == at_peak.named.located.place;
        let of_training = (phase.kind == PhaseKind::Evaluation).then(|| trace.tensors.iter().find(is_alike)).flatten();
        Phase { step, place: caller_of(at_peak, of_training), ..phase }
    };
    phases.into_iter().map(describe).collect()
}
