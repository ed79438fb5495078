//! The answer of `gpuleak fit`.

use super::detail::{self, Detail};
use super::makeup;
use super::page::Page;
use crate::model::{Fit, Phase, PhaseKind};
use crate::words::{self, count, size};
use gpuleak_recording::notes::Outcome;

/// How one run of a search ended.
pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ran => "ran",
        Outcome::RanOut => "ran out of memory",
        Outcome::Failed => "failed for another reason",
    }
}

/// A phase in words.
pub fn phase_name(kind: PhaseKind) -> &'static str {
    match kind {
        PhaseKind::SetUp => "the set-up",
        PhaseKind::Training => "training",
        PhaseKind::Evaluation => "an evaluation",
        PhaseKind::Inference => "inference",
    }
}

/// The phase that needs most.
fn subject(fit: &Fit) -> String {
    match fit.highest_phase() {
        Some(Phase { step: Some(step), .. }) => format!("step {step}"),
        Some(&Phase { kind: kind @ (PhaseKind::SetUp | PhaseKind::Evaluation), .. }) => phase_name(kind).into(),
        _ => if fit.steps > 0 { "a step" } else { "the work" }.into(),
    }
}

fn allowed(fit: &Fit) -> String {
    fit.limit_bytes.map(|bytes| format!(", and {} is allowed", size(bytes))).unwrap_or_default()
}

fn of_one_run(fit: &Fit) -> Option<String> {
    let (needs_bytes, fits) = (fit.needs_bytes?, fit.fits?);
    let holes = if Some(needs_bytes) <= fit.limit_bytes { " with the pool's holes" } else { "" };
    let batch = fit.batch.map_or("It".into(), |batch| format!("Batch {batch}"));
    let largest = fit.fits_batch.map(|batch| format!("batch {batch}"));
    let largest = largest.or(fit.fits_share.map(|share| format!("{:.0}% of the batch", share * 100.0)));
    let answer = match (fits, largest, fit.fits_share) {
        (true, Some(largest), Some(share)) if share > 1.0 => format!("fits, and by an estimate so does {largest}"),
        (true, ..) => "fits".into(),
        (false, _, Some(0.0)) if fit.batch == Some(1) => format!("does not fit{holes}"),
        (false, _, Some(0.0)) => format!("does not fit{holes}, nor by an estimate does any smaller batch"),
        (false, Some(largest), _) => format!("does not fit{holes}; by an estimate, {largest} does"),
        (false, None, _) => format!("does not fit{holes}"),
    };
    Some(format!("{} needs {}{}. {batch} {answer}.", subject(fit), size(needs_bytes), allowed(fit)))
}

fn of_search(fit: &Fit, prefix: &str, given: u64) -> String {
    let peak_of = |value| fit.attempts.iter().find(|it| it.value == value).and_then(|it| it.peak_bytes);
    let about = if peak_of(given).is_some() { "" } else { "an estimated " };
    let needs = fit.needs_bytes.map(|bytes| format!(": {} needs {about}{}{}", subject(fit), size(bytes), allowed(fit)));
    let verdict = fit.fits.map_or("may or may not fit", |fits| if fits { "fits" } else { "does not fit" });
    let largest = match (fit.fits_value, fit.fits_value.and_then(peak_of).filter(|_| fit.tried == Some(true))) {
        (Some(value), Some(bytes)) => format!("{value} fits: it ran, with a peak of {}", size(bytes)),
        (Some(value), None) => format!("{value} should fit, but no run on this card can prove that"),
        (None, _) => "No value was found that fits".into(),
    };
    format!("{prefix}{given} {verdict}{}. {largest}.", needs.unwrap_or_default())
}

/// The answer, with what it does not cover.
pub fn headline(fit: &Fit) -> String {
    let answer = fit.setting.as_ref().map(|(prefix, given)| of_search(fit, prefix, *given)).or_else(|| of_one_run(fit));
    let Some(answer) = answer else { return "cannot tell what the work needs.".into() };
    let has_evaluated = fit.phases.iter().any(|phase| phase.kind == PhaseKind::Evaluation);
    let is_training = fit.phases.iter().any(|phase| phase.kind == PhaseKind::Training);
    let example = if is_training && !has_evaluated { ", such as an evaluation" } else { "" };
    match (fit.is_stopped, fit.steps) {
        (false, _) => answer,
        (true, 0) => format!("{answer} Not reached: what comes later."),
        (true, steps) => format!("{answer} Not reached: what follows step {steps}{example}."),
    }
}

fn phase(phase: &Phase) -> String {
    let step = phase.step.map(|step| format!(" in step {step}")).unwrap_or_default();
    let place = phase.place.as_ref().map(|place| format!(" at {}", words::position(place))).unwrap_or_default();
    format!("{} {}{step}{place}", phase_name(phase.kind), size(phase.peak_bytes))
}

/// Writes the answer of `gpuleak fit`. `who` is a prefix such as `rank 3: `.
pub fn write(page: &mut Page, fit: &Fit, who: &str) {
    page.prose(0, "gpuleak: ", format_args!("{who}{}", headline(fit)));
    page.gap();
    detail::remedies(page, 1, &fit.remedies);
    page.gap();
    if let Some((prefix, _)) = &fit.setting {
        let runs: Vec<_> = fit.attempts.iter().map(|it| format!("{} {}", it.value, outcome(it.outcome))).collect();
        page.list(1, "Runs: ", &runs);
        let ran = fit.attempts.iter().filter(|it| it.outcome == Outcome::Ran).map(|it| it.value).max();
        if let Some(value) = ran.filter(|_| fit.makeup.is_some()) {
            page.line(1, format_args!("With {prefix}{value}:"));
        }
    }
    if fit.phases.len() > 1 {
        page.list(1, "Peaks: ", &Vec::from_iter(fit.phases.iter().map(phase)));
    }
    if let Some(peak) = &fit.makeup {
        page.list(1, "At the peak: ", &makeup::purposes(&peak.by_purpose));
        makeup::write(page, 1, peak, &Detail { items: 3, frames: 0, is_full: false });
    }
    page.gap();
    fit.caveats.iter().for_each(|caveat| page.prose(1, "", caveat));
    if fit.needs_bytes.is_some() && fit.steps > 0 {
        let loan = (fit.lent_bytes > 0).then(|| format!(", with {} lent from the host", size(fit.lent_bytes)));
        page.line(1, format_args!("From {}{}.", count(fit.steps.into(), "step"), loan.unwrap_or_default()));
    }
}
