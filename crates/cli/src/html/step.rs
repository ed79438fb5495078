//! One step's memory from event to event, in the bands of the time chart, from the recording's last events.

use super::names::Names;
use super::space::{Band, Space};
use gpuleak_recording::events::{Action, Event};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Layer, RecordId};
use gpuleak_report::model::Site;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::ops::Range;

const MOST_POINTS: usize = 600;
/// Fewer events make no chart.
const LEAST_EVENTS: usize = 8;

fn change(event: &Event) -> i64 {
    if event.action == Action::Allocated { event.bytes as i64 } else { -(event.bytes as i64) }
}

/// The number of events in a step: the longest interval that some site leaves twice in a row between allocations.
fn period(events: &[Event]) -> Option<usize> {
    let mut latest = HashMap::<RecordId, [Option<usize>; 3]>::new();
    for (index, event) in events.iter().enumerate().filter(|(_, event)| event.action == Action::Allocated) {
        let times = latest.entry(event.site).or_default();
        *times = [times[1], times[2], Some(index)];
    }
    // A loop that ended long before the last event, such as the one that loads the weights, is no step.
    let wait = |&[a, b, c]: &[Option<usize>; 3]| {
        Some((b? - a?).min(c? - b?)).filter(|_| Some(events.len()) <= c.zip(a).map(|(c, a)| 3 * c - 2 * a))
    };
    latest.values().filter_map(wait).max()
}

/// The step with the highest peak, from its lowest level on. `None` if what repeats only climbs, as layers do.
fn highest_step(levels: &[i64], period: usize) -> Option<Range<usize>> {
    let peak = (period..levels.len()).max_by_key(|&index| levels[index])?;
    let start = (peak - period..=peak).min_by_key(|&index| levels[index])?;
    let before = levels[start.checked_sub(period).unwrap_or((start + period).min(levels.len() - 1))];
    let comes_back = (levels[start] - before).abs() < (levels[peak] - levels[start]) / 2;
    comes_back.then(|| start..(start + period.max(LEAST_EVENTS) + 1).min(levels.len()))
}

/// The last events, back to where the climb to them began.
fn last_climb(levels: &[i64], period: usize) -> Range<usize> {
    let trough =
        |end: usize| (end.saturating_sub(period.max(LEAST_EVENTS))..end).rev().min_by_key(|&index| levels[index]);
    let lower = |&start: &usize| trough(start).filter(|&earlier| levels[earlier] < levels[start]);
    std::iter::successors(trough(levels.len()), lower).last().unwrap_or(0)..levels.len()
}

/// After an error, the step is the one that ended in it. `gpuleak fit` weighs a framework's arrays alone, so with
/// `is_of_fit` the libraries' own blocks are left out.
pub fn describe<'a>(
    recording: &Recording,
    last_events: &[Event],
    space: &Space,
    bands: &[Band<'a>],
    is_of_fit: bool,
    limit: usize,
    names: &mut Names<'a>,
) -> Option<Value> {
    let error = space.error.map(|(_, noted)| noted);
    let mut events = match error {
        Some(error) => recording.before_error().filter(|recent| recent.error == Some(error.number))?.events,
        None => last_events.to_vec(),
    };
    let is_of_arrays = is_of_fit && space.sites.iter().any(|site| site.layer != Layer::Cuda);
    let all = bands.iter().enumerate().flat_map(|(band, it)| it.sites.iter().map(move |&site| (site.id, (band, site))));
    let sites: HashMap<_, (usize, &Site)> = all.filter(|(_, it)| !is_of_arrays || it.1.layer != Layer::Cuda).collect();
    events.retain(|it| matches!(it.action, Action::Allocated | Action::Freed) && sites.contains_key(&it.site));
    if events.len() < LEAST_EVENTS {
        return None;
    }
    let totals: Vec<_> = (events.iter())
        .scan(0i64, |level, event| {
            *level += change(event);
            Some(*level)
        })
        .collect();
    let period = period(&events);
    let step = period.and_then(|period| {
        if error.is_some() { Some(last_climb(&totals, period)) } else { highest_step(&totals, period) }
    });
    let shown = step.clone().unwrap_or(0..events.len());

    // Only the levels after the last event are known, so undo the events back to the step's start.
    let mut levels = vec![0i64; bands.len()];
    for &(band, site) in sites.values() {
        let bytes = if error.is_some() { space.bytes_at_error(site) } else { site.live_bytes };
        levels[band] = levels[band].saturating_add_unsigned(bytes);
    }
    let mut add = |event: &Event, bytes: i64| {
        let level = &mut levels[sites[&event.site].0];
        *level = level.saturating_add(bytes);
        Vec::from_iter(levels.iter().map(|&bytes| bytes.max(0)))
    };
    events[shown.start..].iter().for_each(|event| _ = add(event, -change(event)));
    let all: Vec<_> = shown.clone().map(|index| (index, add(&events[index], change(&events[index])))).collect();

    let chunks = all.chunks(all.len().div_ceil(MOST_POINTS.min(limit)));
    let point = |(index, levels): &(usize, Vec<i64>)| {
        let event = &events[*index];
        json!([index - shown.start, names.line(&sites[&event.site].1.place), change(event), levels])
    };
    Some(json!({
        "isOfArrays": is_of_arrays,
        "events": all.len(),
        "repeats": step.is_some(),
        "hasFailed": error.is_some(),
        "requestBytes": error.and_then(|error| error.request_bytes),
        "points": chunks.filter_map(|chunk| chunk.iter().max_by_key(|point| totals[point.0])).map(point).collect::<Value>(),
    }))
}

#[cfg(test)]
mod tests {
    use super::{Action, Event, RecordId, highest_step, last_climb, period};

    #[test]
    fn a_step_is_neither_a_layer_nor_the_loading_of_weights() {
        let event = |site| Event { action: Action::Allocated, site: RecordId(site), address: 0, bytes: 1 };
        let loading = (0..90).map(|index| if index % 30 == 0 { 1 } else { 2 });
        let steps = (0..400).map(|index| if index % 20 == 0 { 3 } else { 4 + index % 2 });
        assert_eq!(period(&loading.chain(steps).map(event).collect::<Vec<_>>()), Some(20));
    }

    #[test]
    fn the_step_with_the_peak_is_shown_from_its_trough() {
        let levels: Vec<i64> = [1, 1, 3, 1, 1].iter().flat_map(|height| (0..10).map(move |at| at * height)).collect();
        assert_eq!((highest_step(&levels, 10), last_climb(&levels, 10)), (Some(20..31), 40..50));
    }

    #[test]
    fn layers_that_only_climb_are_no_steps() {
        let levels: Vec<i64> = (0..50).map(|at| at + at % 2).collect();
        assert_eq!((highest_step(&levels, 10), last_climb(&levels, 10)), (None, 0..50));
    }
}
