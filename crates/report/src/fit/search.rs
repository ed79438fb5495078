//! Which value of a setting to run next.

use super::curve;
use super::replay::last_where;
use gpuleak_recording::notes::{Attempt, Outcome};

/// The program is run at most this often.
pub const MOST_RUNS: usize = 5;
/// No value is tried that is more than this many times the largest that ran.
pub const MOST_GROWTH: u64 = 64;
/// What kernels and patches usually ask a size to be a multiple of.
const USUAL_UNIT: u64 = 8;
/// The multiple that a U-Net needs, as it halves a size five times.
const SAFE_UNIT: u64 = 32;
/// The share of the limit to aim a peak at without a trace: by default, and in PyTorch's pool, which fragments.
const AIM: f64 = 0.985;
const HOLES_AIM: f64 = 0.92;

/// The runs so far.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The user's value.
    pub given: u64,
    /// Whether the setting is the batch, which the work usually follows in a straight line.
    pub is_batch: bool,
    /// The runs, in the order in which they were made.
    pub attempts: &'a [Attempt],
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

impl Search<'_> {
    fn values(&self, outcome: Outcome) -> impl Iterator<Item = u64> + Clone {
        self.attempts.iter().filter(move |it| it.outcome == outcome).map(|it| it.value)
    }

    /// The largest value that ran.
    pub fn best(&self) -> Option<u64> {
        self.values(Outcome::Ran).max()
    }

    /// The smallest value above [`Self::best`] that ran out of memory.
    pub fn too_large(&self) -> Option<u64> {
        self.values(Outcome::RanOut).filter(|&value| Some(value) > self.best()).min()
    }

    /// Whether only one value has run. That does not show how the work grows, so a prediction is a guess.
    pub fn is_guessing(&self) -> bool {
        self.values(Outcome::Ran).count() < 2
    }

    /// Whether no run can follow the next one.
    pub fn is_at_last_run(&self) -> bool {
        self.attempts.len() + 1 >= MOST_RUNS
    }

    /// The greatest common divisor of the user's value and all values that ran.
    pub fn common_unit(&self) -> u64 {
        self.values(Outcome::Ran).fold(self.given, greatest_common_divisor)
    }

    /// The smallest value above the best that failed although it is as round as those that ran. Such a value exceeds
    /// a limit of the program's own.
    pub fn refused(&self) -> Option<u64> {
        let is_round = |value: u64| value.is_multiple_of(greatest_common_divisor(self.common_unit(), 8 * USUAL_UNIT));
        self.values(Outcome::Failed).filter(|&value| Some(value) > self.best() && is_round(value)).min()
    }

    /// Rounds `value` down by up to 1/32, or by more once the program has refused a value that was not round.
    fn rounded(&self, value: u64) -> u64 {
        let (common, odd) = (self.common_unit(), self.values(Outcome::Failed).filter(|&it| Some(it) != self.refused()));
        let units = (1..=common.min(1024)).filter(|&unit| common.is_multiple_of(unit));
        let unit = match odd.clone().next() {
            None => units.filter(|&unit| unit.is_power_of_two() && unit <= value / 32).max(),
            Some(_) => {
                let safe = units.filter(|&unit| odd.clone().all(|it| !it.is_multiple_of(unit)));
                let must_run = odd.clone().count() > 1 || self.is_at_last_run();
                let most = if must_run { value / 4 } else { USUAL_UNIT.max(value / 16) };
                safe.clone().filter(|&unit| unit <= most).max().or(safe.min())
            }
        };
        // The second run is needed to learn the growth, so its value must be round enough not to be refused.
        let least = if self.is_guessing() && !self.is_batch { greatest_common_divisor(common, SAFE_UNIT) } else { 1 };
        value - value % unit.unwrap_or(1).max(least)
    }

    /// The values that ran, with their peaks, the largest first.
    fn points(&self) -> Vec<curve::Point> {
        let mut points: Vec<_> =
            self.attempts.iter().filter_map(|it| Some((it.value as f64, it.peak_bytes? as f64))).collect();
        points.sort_by(|one, other| other.0.total_cmp(&one.0));
        points
    }

    /// The peak at `value`, by a curve through those of the largest runs.
    pub fn peak_bytes_at(&self, value: u64, limit_bytes: u64) -> Option<u64> {
        let failure = self.too_large().map(|value| (value as f64, limit_bytes as f64 * HOLES_AIM));
        curve::likely(&self.points(), failure, value as f64).map(|bytes| bytes as u64)
    }

    /// The largest value whose predicted peak is within the limit. After an unexpected failure it assumes the steepest
    /// growth, since a third measured peak is worth more than another guess.
    pub fn largest_by_peaks(&self, limit_bytes: u64, has_holes: bool) -> Option<u64> {
        let (points, aim) = (self.points(), limit_bytes as f64 * if has_holes { HOLES_AIM } else { AIM });
        let is_refuted = self.too_large().is_some_and(|it| curve::likely(&points, None, it as f64) <= Some(aim));
        let peak_at = |value: u64| match points[..] {
            [(only, bytes)] => Some(bytes * (value as f64 / only).powi(if self.is_batch { 1 } else { 2 })),
            [last, before] if is_refuted => Some(curve::steepest(last, before, value as f64)),
            _ => curve::likely(&points, None, value as f64),
        };
        let best = self.best().filter(|&best| peak_at(best).is_some())?;
        // One peak says little about a setting other than the batch, so at most double it.
        let times = if self.is_guessing() && !self.is_batch { 2 } else { MOST_GROWTH };
        Some(last_where(best.saturating_mul(times), |value| peak_at(value) <= Some(aim)))
    }

    /// Whether the setting changes the peak, as far as is known.
    pub fn matters(&self) -> bool {
        let peaks = || self.attempts.iter().filter_map(|it| it.peak_bytes);
        peaks().count() < 2 || peaks().min() < peaks().max()
    }

    /// Values that should run, to learn from. Small ones are quick, need no lent memory, and still show the growth.
    fn probes(&self, guess: Option<u64>) -> Vec<u64> {
        let given = self.given;
        match (self.best(), self.too_large()) {
            (Some(ran), _) if guess.is_none() => vec![2 * ran, ran / 2, given],
            (Some(ran), ran_out) => {
                // A guess that has failed is cut to what a much steeper growth would allow.
                let failed = ran_out.or(self.refused()).filter(|&it| Some(it) <= guess).unwrap_or(ran);
                let steep = self.rounded((ran as f64 * (failed as f64 / ran as f64).cbrt()) as u64);
                let steep = Some(steep).filter(|&it| it > ran + ran / 8);
                // If rounding took the guess back to the value that ran, try the next round value instead.
                let next = Some(ran + SAFE_UNIT).filter(|&it| !self.is_batch && guess >= Some(it - SAFE_UNIT / 2));
                steep.into_iter().chain(next.filter(|_| failed == ran)).chain([ran / 2, 2 * ran, given]).collect()
            }
            (None, Some(ran_out)) => vec![ran_out / 4, ran_out / 2],
            (None, None) => {
                let unit = if given >= 4 * USUAL_UNIT { greatest_common_divisor(given, USUAL_UNIT) } else { 1 };
                // At 1, shapes lose a dimension and batch normalisation refuses to train.
                let small = (given / 8).next_multiple_of(unit).max(given.min(2));
                vec![small, if given.is_multiple_of(2) { given / 2 } else { given }, given]
            }
        }
    }

    /// The next value to run, or None if no run would tell more. `predicted` is the largest value that should fit.
    pub fn next(&self, predicted: Option<u64>) -> Option<u64> {
        let ceiling = self.too_large().into_iter().chain(self.refused().filter(|_| self.best().is_some())).min();
        let is_new = |&value: &u64| {
            value > 0 && ceiling.is_none_or(|it| value < it) && self.attempts.iter().all(|it| it.value != value)
        };
        let runs_left = MOST_RUNS.checked_sub(self.attempts.len()).filter(|&left| left > 0)?;
        let probe = || self.probes(predicted).into_iter().find(is_new);
        let (Some(best), Some(predicted)) = (self.best(), predicted) else { return probe() };
        if self.is_guessing() && self.too_large().is_some_and(|it| it <= predicted) {
            return probe();
        }
        // Aim below a prediction that ran out of memory, and further below for the last run, which must succeed.
        let is_refuted = |&failed: &u64| failed <= predicted + predicted / 50;
        let below_error = self.too_large().filter(is_refuted).map(|it| it * if runs_left > 1 { 94 } else { 88 } / 100);
        let below_refusal = self.refused().map(|it| it.midpoint(best));
        let aim =
            [predicted, best.saturating_mul(MOST_GROWTH)].into_iter().chain(below_error).chain(below_refusal).min()?;
        let is_near = self.given > best && self.given <= aim + aim / 10 || !self.matters();
        let larger = Some(self.rounded(aim)).filter(|&it| it > best + best / 50 && self.matters());
        // Run the user's own value if it is near the aim, so that the report can say for certain whether it fits.
        let given = Some(self.given).filter(|it| is_near && is_new(it) && *it > best);
        let is_given_first =
            larger.is_none_or(|larger| larger < self.given && self.given <= aim) || self.refused().is_some();
        given.filter(|_| is_given_first).or(larger.filter(is_new)).or_else(|| probe().filter(|_| self.is_guessing()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Attempt, MOST_RUNS, Outcome, Search};

    const LIMIT: u64 = 1_000_000;

    /// Searches by peaks alone. `peak` is None for a value that the program refuses.
    fn search(given: u64, peak: impl Fn(u64) -> Option<u64>) -> (Option<u64>, Vec<u64>) {
        search_as(false, given, peak)
    }

    fn search_as(is_batch: bool, given: u64, peak: impl Fn(u64) -> Option<u64>) -> (Option<u64>, Vec<u64>) {
        let mut attempts = Vec::new();
        loop {
            let search = Search { given, is_batch, attempts: &attempts };
            let Some(value) = search.next(search.largest_by_peaks(LIMIT, false)) else {
                return (search.best(), attempts.iter().map(|it| it.value).collect());
            };
            let outcome =
                peak(value).map_or(Outcome::Failed, |it| if it > LIMIT { Outcome::RanOut } else { Outcome::Ran });
            attempts.push(Attempt { value, outcome, peak_bytes: peak(value).filter(|&it| it <= LIMIT) });
            assert!(attempts.len() <= MOST_RUNS);
        }
    }

    #[test]
    fn a_line_takes_three_runs_and_a_square_five() {
        assert_eq!(search(4096, |it| Some(100_000 + 300 * it)), (Some(2944), vec![512, 992, 2944]));
        let (best, runs) = search(1024, |it| Some(100_000 + 200 * it + 2 * it * it));
        assert!(best > Some(622 * 9 / 10), "{runs:?}");
    }

    #[test]
    fn a_batch_is_guessed_from_one_run_and_found_even_if_it_is_a_square() {
        assert_eq!(search_as(true, 4096, |it| Some(1000 + 300 * it)).1, [512, 3200]);
        assert_eq!(search_as(true, 65536, |it| Some(50_000 + 107 * it)).1, [8192, 8704]);
        let (best, runs) = search_as(true, 1024, |it| Some(10_000 + 2 * it * it));
        assert!(best > Some(703 * 9 / 10), "{runs:?}");
    }

    #[test]
    fn higher_powers_are_found_with_and_without_a_constant() {
        for (power, constant, given) in
            [2, 3, 4].into_iter().flat_map(|it| [(it, 0, 1024), (it, 50_000, 600), (it, 400_000, 512)])
        {
            let peak = |value: u64| constant + (1e6 * (value as f64 / 350.0).powi(power)) as u64;
            let (largest, (best, runs)) =
                ((1..given).rfind(|&it| peak(it) <= LIMIT), search(given, |it| Some(peak(it))));
            assert!(best >= largest.map(|it| it * 9 / 10), "{power} {constant}: {runs:?} for {largest:?}");
        }
    }

    #[test]
    fn the_programs_multiples_and_its_own_limit_are_kept() {
        assert_eq!(search(256, |it| it.is_multiple_of(8).then_some(9000 * it)).0, Some(104));
        for largest in [160u64, 192, 224] {
            let peak = |it: u64| 400_000 + 600_000 * it / (largest + 20);
            let (best, runs) = search(512, |it| it.is_multiple_of(32).then_some(peak(it)));
            assert_eq!(best, Some(largest), "{runs:?}");
        }
        assert_eq!(search(512, |it| (it <= 512).then_some(it)).0, Some(512));
    }

    #[test]
    fn it_goes_down_to_one_and_ends_on_a_setting_that_changes_nothing() {
        assert_eq!(search(64, |it| Some(600_000 * it)).0, Some(1));
        assert_eq!(search(64, |_| Some(LIMIT + 1)).0, None);
        assert_eq!(search(64, |_| Some(5)).1, [8, 16, 64]);
    }
}
