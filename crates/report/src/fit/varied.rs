//! The answer of a search over one setting, from its best run.

use super::batch::Inputs;
use super::remedies::{Knob, Step};
use super::replay::{Limit, Replay};
use super::search::{self, Search};
use super::trace::Trace;
use super::{growth, scaling};
use crate::model::{Fit, Remedy, RemedyKind};
use gpuleak_recording::notes::{self, Varied};

/// The scaled trace must predict a smaller run's peak within this share, or else that run made different tensors.
const AGREEMENT: f64 = 0.1;
/// A value is near enough to the largest if it is this share of it.
const NEAR: f64 = 0.92;

fn search_of(varied: &Varied) -> Search<'_> {
    Search { given: varied.given, is_batch: varied.is_batch, attempts: &varied.attempts }
}

/// Whether the setting may decide what a server takes before its first request. A batch is only shown by work.
pub fn sizes_the_load(varied: &Varied) -> bool {
    !varied.is_batch && (varied.is_open || search_of(varied).matters())
}

/// Sets each tensor's scaling, and returns the trace's replay if it predicts the smaller runs' peaks. It does not if
/// the setting changes the number of tensors, as a number of layers does.
fn marked(varied: &Varied, trace: &mut Trace, inputs: &Inputs) -> Option<Replay> {
    let smaller = varied.attempts.iter().filter(|it| it.value < varied.value);
    let mut smaller = smaller.filter_map(|it| Some((it.value as f64 / varied.value as f64, it.peak_bytes? as f64)));
    match (smaller.clone().next(), varied.is_batch) {
        (Some(_), _) => growth::mark(trace, Some(&varied.growth).filter(|it| !it.is_empty())?),
        (None, true) => scaling::mark(trace, inputs),
        (None, false) => growth::guess(trace, varied.value)?,
    }
    let replay = trace.replay();
    let agrees = |(share, bytes): (f64, f64)| {
        let [least, most] = replay.peak_range(share).map(|it| it as f64);
        least < bytes * (1.0 + AGREEMENT) && most > bytes * (1.0 - AGREEMENT)
    };
    smaller.all(agrees).then_some(replay)
}

/// Predicts by each tensor's growth. From one trace that is only a guess, which chooses the next run.
pub fn predict(
    state: &notes::Fit,
    varied: &Varied,
    (mut trace, inputs): (Trace, &Inputs),
    limit: Limit,
    to_expand: Option<String>,
    fit: &mut Fit,
) -> Option<()> {
    let search = search_of(varied);
    (!search.is_guessing() || state.request.keeps_limit).then_some(())?;
    let (replay, share) = (marked(varied, &mut trace, inputs)?, |value: u64| value as f64 / varied.value as f64);
    let most = varied.value.saturating_mul(search::MOST_GROWTH);
    let safe = replay.largest_batch(varied.value, most, limit);
    // A value at the very edge may run once and fail the next time, so it is only tried where caution would cost much.
    let may_fail = state.request.keeps_limit && !search.is_at_last_run();
    let lucky = may_fail.then(|| replay.largest_with_luck(varied.value, most, limit));
    let is_worth_a_run =
        |&it: &u64| (safe as f64) < it as f64 * NEAR && search.too_large().is_none_or(|other| other > it);
    let largest = lucky.filter(is_worth_a_run).unwrap_or(safe);
    fit.predicted_value = Some(largest);
    if search.is_guessing() && !varied.is_batch {
        fit.needs_bytes = None;
        return Some(());
    }
    fit.needs_bytes = Some(replay.peak(share(varied.given)).0);
    if largest < varied.given && !varied.is_open {
        let (prefix, is_batch, given) = (varied.prefix.clone(), varied.is_batch, varied.given);
        let (traced, unit) = (varied.value, search.common_unit());
        let knob = Some(Knob { prefix, is_batch, given, traced, fitting: largest.max(traced), most, unit });
        fit.remedies =
            Step { trace: &trace, replay: &replay, limit, knob, had_grad_on: state.had_grad_on, to_expand }.remedies();
    }
    Some(())
}

/// Turns what is known of the best run into the answer for the user's value.
pub fn answer(state: &notes::Fit, varied: &Varied, fit: &mut Fit) {
    let (search, given, is_proved) = (search_of(varied), varied.given, state.request.keeps_limit);
    let peak_of = |value| varied.attempts.iter().find(|it| it.value == value).and_then(|it| it.peak_bytes);
    if fit.predicted_value.is_none() {
        let limit_bytes = fit.limit_bytes.filter(|_| is_proved || !search.is_guessing());
        fit.predicted_value = limit_bytes.and_then(|bytes| search.largest_by_peaks(bytes, !fit.phases.is_empty()));
        fit.needs_bytes = search.peak_bytes_at(given, fit.limit_bytes.unwrap_or(0));
    }
    // Do not extrapolate the need past a value that the program refuses.
    fit.needs_bytes = peak_of(given).or(fit.needs_bytes.filter(|_| search.refused().is_none_or(|it| it > given)));
    fit.fits_value = if is_proved { search.best() } else { fit.predicted_value.filter(|&value| value > 0) };
    fit.fits = match (fit.fits_value >= Some(given), search.too_large().is_some_and(|it| it <= given)) {
        (true, _) => Some(true),
        (false, true) => Some(false),
        (false, false) => fit.predicted_value.filter(|&it| it < given && !search.is_guessing()).map(|_| false),
    };
    (fit.varied, fit.setting) = (Some(varied.name.clone()), Some((varied.prefix.clone(), given)));
    (fit.tried, fit.attempts) = (fit.fits_value.map(|_| is_proved), varied.attempts.clone());
    fit.runs = Some(varied.attempts.len() as u32);
    if varied.is_batch {
        (fit.batch, fit.fits_batch) = (Some(given), fit.fits_value);
        fit.fits_share = fit.fits_value.map(|value| value as f64 / given as f64);
    }
    fit.remedies.retain(|_| fit.fits == Some(false));
    if let Some(value) = fit.fits_value.filter(|_| fit.fits == Some(false)) {
        let (kind, peak_bytes) =
            (if varied.is_batch { RemedyKind::Batch } else { RemedyKind::Setting }, peak_of(value));
        let saves_bytes = fit.needs_bytes.zip(peak_bytes).map(|(needs, peak)| needs.saturating_sub(peak));
        let remedy = Remedy::new(kind, format!("Use {}{value}.", varied.prefix), saves_bytes);
        fit.remedies.insert(0, Remedy { enough: Some(true), peak_bytes, estimate: !is_proved, ..remedy });
    }
    let is_short = fit
        .predicted_value
        .into_iter()
        .chain(search.too_large())
        .min()
        .zip(fit.fits_value)
        .is_some_and(|(most, value)| value < most - most / 10);
    let caveats = [
        (!search.matters()).then(|| format!("{} did not change the peak. Vary another setting.", varied.name)),
        search.refused().map(|value| format!("The program failed with {value}, but not for lack of memory.")),
        (is_short && search.matters() && search.refused().is_none()).then(|| "A larger value may fit too.".into()),
    ];
    fit.caveats.extend(caveats.into_iter().flatten());
}
