//! What the work needs and what would fit. `docs/fit.md` has the method.

mod batch;
mod changes;
mod curve;
mod growth;
mod phases;
mod plain;
mod pool;
mod remedies;
mod replay;
mod rounds;
mod scaling;
mod search;
mod trace;
mod varied;

pub use growth::Outline;
pub use search::{MOST_RUNS, Search};

use crate::accounting::card;
use crate::diagnosis::advice::settings::Settings;
use crate::model::{Device, Finding, Fit, PhaseKind, Remedy, RemedyKind};
use crate::named::NamedRecording;
use crate::words::{count, duration, position, size};
use gpuleak_recording::notes::{self, Halt, OutOfMemory};
use gpuleak_recording::trace::{Event, Moment};
use gpuleak_recording::{End, Layer, Memory, Role, SiteKind};
use replay::{Limit, Replay, Scaling, Span};
use trace::Trace;

/// The share of the limit that is kept free: by default, and with allocator settings that the pool model lacks.
const MARGINS: [f64; 2] = [0.02, 0.15];
const UNMODELLED_SETTINGS: [&str; 4] =
    ["backend:cudaMallocAsync", "max_split_size_mb", "roundup_power2", "large_segment_size"];
/// If the batch is unknown, the search for what fits divides it into this many parts.
const PARTS: u64 = 100;
/// One run cannot tell quadratic from linear growth, so predict at most this many times the batch that ran.
const MOST_GROWTH: u64 = 2;

/// `error` is one that the program did not recover from, and `finding` is the diagnosis's first finding.
pub fn judge(
    run: &NamedRecording,
    devices: &[Device],
    error: Option<&OutOfMemory>,
    finding: Option<&mut Finding>,
) -> Fit {
    let Some(state) = &run.recording.notes.fit else { return plain::judge(run, devices, error, finding) };
    let mut fit = of_run(run, state, devices, error);
    if let Some((name, attempts)) = &state.in_vain {
        let values: Vec<_> = attempts.iter().map(|it| it.value.to_string()).collect();
        fit.caveats
            .insert(0, format!("{name} was tried with {}, and the program ran with none of those.", values.join(", ")));
        (fit.varied, fit.attempts, fit.runs) = (Some(name.clone()), attempts.clone(), Some(attempts.len() as u32 + 1));
    }
    fit
}

fn of_run(run: &NamedRecording, state: &notes::Fit, devices: &[Device], error: Option<&OutOfMemory>) -> Fit {
    let unknown = Fit { measured: true, steps: state.steps, runs: Some(1), ..Fit::default() };
    if let Some(reason) = why_unknown(run, state, error) {
        return Fit { caveats: vec![reason], ..unknown };
    }
    let all = devices.iter().filter(|device| device.peak_bytes > 0).map(|device| of_device(run, state, device));
    let pressure = |fit: &Fit| fit.needs_bytes.unwrap_or(0) as f64 / fit.limit_bytes.unwrap_or(u64::MAX) as f64;
    let tightness = |fit: &Fit| (fit.fits == Some(false), -fit.headroom(), pressure(fit));
    let tightest = all.reduce(|one, other| if tightness(&other) > tightness(&one) { other } else { one });
    let Some(mut fit) = tightest else {
        return Fit { caveats: vec!["The program allocated nothing on a GPU.".into()], ..unknown };
    };
    fit.caveats.extend(match state.halt {
        Some(Halt::Level) => {
            Some("The program was stopped when its peak had stopped rising. Later work is not measured.".into())
        }
        Some(Halt::Idle) => {
            Some("The program was stopped while it waited. Later work, as for a request, is not measured.".into())
        }
        _ => None,
    });
    (fit.runs, fit.is_stopped) = (Some(1), state.is_stopped || state.halt.is_some());
    fit.tried = fit.fits_share.map(|_| false);
    state.varied.iter().for_each(|varied| varied::answer(state, varied, &mut fit));
    mind_earlier_failure(run, state, &mut fit);
    fit
}

/// If this command ran out of memory before, adds a caveat, and withdraws "fits" unless this run got further.
fn mind_earlier_failure(run: &NamedRecording, state: &notes::Fit, fit: &mut Fit) {
    let Some(failure) = state.request.failure else { return };
    let (time, is_past) = (
        duration(failure.seconds as f64),
        !fit.is_stopped && !has_failed(run) || run.recording.steps().count > failure.steps,
    );
    let caveat = match (is_past, fit.fits) {
        (true, Some(true)) => {
            format!("An earlier run of this command ran out of memory after {time}. This one got past that point.")
        }
        (true, _) => return,
        (false, _) => format!(
            "An earlier run of this command ran out of memory after {time}, and this one did not get that far. Raise --timeout, \
             or see that run's report."
        ),
    };
    fit.caveats.insert(0, caveat);
    if !is_past && fit.fits == Some(true) {
        (fit.fits, fit.fits_share, fit.fits_batch, fit.fits_value, fit.tried) = Default::default();
    }
}

fn has_failed(run: &NamedRecording) -> bool {
    !matches!(run.recording.end, None | Some(End::Exit(0) | End::Exec))
}

/// Why the run does not show what the work needs.
fn why_unknown(run: &NamedRecording, state: &notes::Fit, error: Option<&OutOfMemory>) -> Option<String> {
    let lent = size(state.rooms.iter().map(|room| room.most_lent_bytes).fold(0, u64::saturating_add));
    // An optimizer's first step makes its state, so only the second shows the peak.
    let whole_steps = run.recording.trace().filter(|it| *it == Event::Moment(Moment::OptimizerEnd)).count();
    let has_trained = run.recording.trace().any(|it| it == Event::Moment(Moment::Backward));
    let has_worked = state.has_begun || state.seconds_between_steps.is_none() && run.recording.launches() > 0;
    let is_between_steps = match state.halt {
        Some(Halt::Level | Halt::Idle) => true,
        Some(Halt::Peer) => state.seconds_between_steps.is_none_or(|seconds| seconds > 0),
        _ => state.is_stopped,
    };
    let is_unfinished = !is_between_steps && (has_failed(run) || run.recording.end.is_none() && state.steps > 0);
    Some(match error {
        Some(_) if state.was_short => {
            format!(
                "The host could not lend enough after {lent}, so the step did not finish. Try again with a smaller batch."
            )
        }
        Some(error) => format!(
            "{} ran out of memory under a limit that gpuleak cannot lift. Raise that limit, or try again with a smaller batch.",
            error.layer.title()
        ),
        None if run.recording.is_incomplete() => "The recording is incomplete. See gpuleak report.".into(),
        None if whole_steps >= 2 => return None,
        None if state.halt == Some(Halt::Timeout) => {
            "The time ran out before the program had made two whole steps. Raise --timeout, or try a smaller batch."
                .into()
        }
        None if state.halt == Some(Halt::Stuck) => {
            "The program sat idle for minutes before it had made two whole steps. Check what it waits for.".into()
        }
        None if state.halt == Some(Halt::Idle) && !has_worked && !state.varied.iter().any(varied::sizes_the_load) => {
            "The program waited before it had done any work. Have it make one step or answer one request.".into()
        }
        None if state.awaited_optimizer && has_trained => {
            "The optimizer had made no step yet, so its memory is unknown. Try with fewer steps of accumulation.".into()
        }
        None if is_unfinished => "The program failed or was stopped before it had made two whole steps.".into(),
        None if state.is_cut => {
            "The steps have too many tensors to follow. Try with fewer steps of accumulation.".into()
        }
        None => return None,
    })
}

/// The bytes available to all of the process's CUDA blocks, on this card or on a card of the requested size.
fn room_bytes(run: &NamedRecording, state: &notes::Fit, device: &Device) -> Option<u64> {
    let Some(card_bytes) = state.request.card_bytes else {
        return state.rooms.iter().find(|room| room.device == device.index)?.bytes.or(device.room_bytes());
    };
    let overheads = card::sample(run, device.index).overheads;
    Some(card_bytes.saturating_sub(overheads.iter().fold(0, |sum, &(_, bytes)| sum.saturating_add_signed(bytes))))
}

fn of_device(run: &NamedRecording, state: &notes::Fit, device: &Device) -> Fit {
    let room = state.rooms.iter().find(|room| room.device == device.index).copied().unwrap_or_default();
    let (room_bytes, is_this_card) = (room_bytes(run, state, device), state.request.card_bytes.is_none());
    let mut fit = Fit {
        measured: true,
        device: Some(device.index),
        steps: state.steps,
        lent_bytes: room.most_lent_bytes,
        ..Fit::default()
    };
    let trace = Trace::read(run, state, device.index);
    let lifted_bytes = room.cap_share.zip(device.total_bytes).map(|(share, all)| (share * all as f64) as u64);
    let cap_bytes = lifted_bytes.or(device.cap_bytes.filter(|_| trace.tensors.is_empty())).filter(|_| is_this_card);
    // A trace that was cut short may lack the peak.
    let is_whole = !state.is_cut || trace.replay().peak(1.0).0 as f64 >= device.peak_bytes as f64 * (1.0 - MARGINS[1]);
    let Some(room_bytes) = room_bytes.filter(|_| !trace.tensors.is_empty() && is_whole) else {
        fit.limit_bytes = room_bytes.into_iter().chain(cap_bytes.map(|cap| device.limit_under(cap))).min();
        let has_fitted =
            is_this_card && room.most_lent_bytes == 0 && (lifted_bytes.is_none() || state.request.keeps_limit);
        fit.fits = fit.limit_bytes.map(|bytes| has_fitted || device.peak_bytes <= bytes);
        fit.needs_bytes = Some(device.peak_bytes);
        fit.makeup = Some(device.peak_makeup.clone()).filter(|makeup| !makeup.by_purpose.is_empty());
        let text = "This is the peak of what ran, without a pool's holes. For the largest value of a setting, add --vary NAME.";
        fit.caveats.extend(state.varied.is_none().then(|| text.into()));
        return fit;
    };
    let here = || {
        run.recording.sites.iter().filter(|it| (it.kind.device, it.kind.memory) == (Some(device.index), Memory::Device))
    };
    let is_pytorchs = |kind: SiteKind| kind.pool.unwrap_or(kind.layer) == Layer::PyTorch;
    let others = here().filter(|it| it.kind.is_cuda_block() && !is_pytorchs(it.kind));
    let others_bytes = others.map(|it| it.live.bytes.max(it.bytes_at_peak)).fold(0, u64::saturating_add);
    let limit_bytes = room_bytes.saturating_sub(others_bytes).min(cap_bytes.unwrap_or(u64::MAX));
    let segments = here().filter(|it| it.kind.role == Role::Segment && is_pytorchs(it.kind));
    let taken_bytes = segments.map(|it| it.allocated.bytes).fold(0, u64::saturating_add).min(device.cuda_peak_bytes);
    of_trace(run, state, trace, limit_bytes, (1..=limit_bytes).contains(&taken_bytes), &mut fit);
    fit
}

/// `has_fitted` says that the pool never took more than the limit, so that no model is needed to tell that the work fits.
fn of_trace(
    run: &NamedRecording,
    state: &notes::Fit,
    mut trace: Trace,
    limit_bytes: u64,
    has_fitted: bool,
    fit: &mut Fit,
) {
    let (needs_bytes, peak_time) =
        Replay::new(trace.tensors.iter().map(|it| Span { bytes: it.block_bytes, ..it.span })).peak(1.0);
    let settings = Settings::of(run, &state.settings);
    let unmodelled = UNMODELLED_SETTINGS.into_iter().find(|name| settings.pytorch_has(name));
    let is_expandable = settings.is_expandable();
    let limit = Limit { bytes: limit_bytes, is_expandable, margin: MARGINS[usize::from(unmodelled.is_some())] };
    let to_expand = Some(settings.against_fragmentation(Layer::PyTorch)).filter(|it| it.contains("expandable"));
    (fit.needs_bytes, fit.limit_bytes) = (Some(needs_bytes), Some(limit_bytes));
    (fit.makeup, fit.phases) = (Some(trace.makeup_at(run, peak_time)), phases::find(&trace));
    if let Some(varied) = &state.varied {
        let inputs = batch::Inputs::find(&trace, peak_time, varied.is_batch.then_some(varied.value));
        fit.caveats.extend(caveat_on(&inputs, state).filter(|_| state.is_stopped));
        varied::predict(state, varied, (trace, &inputs), limit, to_expand, fit);
        return;
    }
    let inputs =
        batch::Inputs::find(&trace, peak_time, state.request.batch.filter(|batch| (1..1 << 32).contains(batch)));
    scaling::mark(&mut trace, &inputs);
    let batch = inputs.batch.filter(|&it| state.request.batch.is_some() || !batch::may_be_a_product(run, it));
    let (replay, parts) = (trace.replay(), batch.unwrap_or(PARTS));
    let fits = has_fitted || replay.fits(1.0, limit);
    let largest = if fits {
        // A larger batch is no gain if it costs cuDNN its workspaces.
        let in_full = |it: Span| Span {
            scaling: if it.scaling == Scaling::Optional { Scaling::Linear(1.0) } else { it.scaling },
            ..it
        };
        Replay::new(trace.spans().map(in_full)).largest_batch(parts, parts * MOST_GROWTH, limit).max(parts)
    } else {
        replay.largest_batch(parts, parts - 1, limit)
    };
    let scales = state.steps > 0 || trace.times(Moment::Call).next().is_some();

    (fit.fits, fit.batch) = (Some(fits), batch);
    fit.fits_share = scales.then_some(largest as f64 / parts as f64);
    fit.fits_batch = batch.map(|_| largest).filter(|&largest| scales && largest > 0);
    fit.needs_by_share = if scales { replay.curve(largest as f64 / parts as f64, limit_bytes) } else { Vec::new() };
    if !fits {
        let knob = batch.map(|it| remedies::Knob {
            prefix: "batch ".into(),
            is_batch: true,
            given: it,
            traced: it,
            fitting: largest,
            most: it * MOST_GROWTH,
            unit: 1,
        });
        let step =
            remedies::Step { trace: &trace, replay: &replay, limit, knob, had_grad_on: state.had_grad_on, to_expand };
        let at_fault = fit.highest_phase().filter(|it| it.kind == PhaseKind::Evaluation);
        let phase =
            at_fault.and_then(|it| it.place.as_ref()).map(|it| format!(" in the evaluation at {}", position(it)));
        let phase = phase.unwrap_or_default();
        let smaller = |share: f64| -> Remedy {
            let batch = fit.fits_batch.map_or(format!("{largest}% of the batch"), |batch| format!("batch {batch}"));
            step.priced(RemedyKind::Batch, format!("Use {batch}{phase}."), &replay, share, limit)
        };
        fit.remedies =
            fit.fits_share.filter(|&share| share > 0.0).map(smaller).into_iter().chain(step.remedies()).collect();
    }
    let caveats = [
        (!scales).then(|| "No model was called and no gradient taken, so there is no step to scale.".into()),
        (scales && batch.is_none())
            .then(|| "The shapes do not show the batch. Give --vary NAME or --batch N to get a number.".into()),
        caveat_on(&inputs, state),
        growth_bytes(&trace).filter(|&bytes| bytes > needs_bytes / 100 && !inputs.vary).map(|bytes| {
            format!(
                "The last step kept {} more than the one before. If that goes on, no batch fits; see gpuleak run.",
                size(bytes)
            )
        }),
        (inputs.shape.filter(|_| state.request.batch.is_none() && batch.is_some())).map(|shape| {
            format!("The batch is read from the input {shape}. For an answer that has run, give --vary NAME.")
        }),
        (scales && replay.peak(largest as f64 / parts as f64).0 > limit_bytes && largest > 0)
            .then(|| "At that size cuDNN has no room for some workspaces, and takes slower algorithms.".into()),
        unmodelled
            .map(|name| format!("The pool's holes are not worked out for {name}, so more room is left for them.")),
    ];
    fit.caveats.extend(caveats.into_iter().flatten());
}

fn caveat_on(inputs: &batch::Inputs, state: &notes::Fit) -> Option<String> {
    let steps = count(state.steps.into(), "step");
    inputs
        .vary
        .then(|| format!("The inputs vary in size. This is for the largest in {steps}; raise --steps to see more."))
}

/// How much more was live after the last step than after the one before.
fn growth_bytes(trace: &Trace) -> Option<u64> {
    let mut ends = trace
        .times(Moment::OptimizerEnd)
        .skip(1)
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .map(|time| trace.live_bytes_at(time));
    ends.next()?.checked_sub(ends.next()?)
}
