//! How a peak grows with a setting, where only the peaks of a few runs are known.

/// A value of the setting, and the peak in bytes.
pub type Point = (f64, f64);

/// Attention over the patches of an image grows with this power of its side.
const MOST_POWER: u8 = 4;
/// Rounding may put a curve's constant below zero by this share of the peak.
const ROUNDING: f64 = 0.05;

fn slope(one: Point, other: Point) -> f64 {
    (one.1 - other.1) / (one.0 - other.0)
}

/// A constant and one power of the value, through both points.
fn by_power(power: f64, last: Point, before: Point, value: f64) -> f64 {
    let factor = slope((last.0.powf(power), last.1), (before.0.powf(power), before.1)).max(0.0);
    last.1 + factor * (value.powf(power) - last.0.powf(power))
}

/// The peak at `value` by the steepest growth that any work is expected to have.
pub fn steepest(last: Point, before: Point, value: f64) -> f64 {
    by_power(MOST_POWER.into(), last, before, value)
}

/// The peak at `value`, by the lowest power that needs no negative constant and that reaches `at_least`.
fn through_two(last: Point, before: Point, at_least: Option<Point>, value: f64) -> f64 {
    let at = |power: u8, value| by_power(power.into(), last, before, value);
    let is_possible = |&power: &u8| {
        at(power, 0.0) >= -last.1 * ROUNDING && at_least.is_none_or(|(value, peak)| at(power, value) >= peak)
    };
    at((1..MOST_POWER).find(is_possible).unwrap_or(MOST_POWER), value)
}

/// The higher of two fits: a parabola, which suits linear plus quadratic growth, and one power, which suits a cube.
fn through_three(last: Point, before: Point, first: Point, value: f64) -> f64 {
    let bend = (slope(last, before) - slope(before, first)) / (last.0 - first.0);
    let parabola = last.1 + (slope(last, before).max(0.0) + bend.max(0.0) * (value - before.0)) * (value - last.0);
    let tenths = (10..=10 * MOST_POWER).map(|tenths| f64::from(tenths) / 10.0);
    let power = tenths.take_while(|&power| by_power(power, last, before, first.0) <= first.1 + 1.0).last();
    power.map_or(parabola, |power| by_power(power, last, before, value).max(parabola))
}

/// The peak at `value`. `points` has the largest first, and `at_least` is what a run that ran out must have needed.
pub fn likely(points: &[Point], at_least: Option<Point>, value: f64) -> Option<f64> {
    match *points {
        [last, before] => Some(through_two(last, before, at_least, value)),
        [last, before, first, ..] => Some(through_three(last, before, first, value)),
        _ => None,
    }
}
