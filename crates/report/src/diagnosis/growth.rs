//! Whether one history keeps growing. A pure function of the history; `docs/diagnosis.md` explains the rule.

use gpuleak_recording::Range;
use gpuleak_recording::clock::Grid;

/// Fewer rises are no growth.
pub(super) const MIN_RISES: usize = 5;
/// With fewer rises than this, a slower end may be chance.
const RISES_TO_SEE_SLOWING: usize = 12;
/// The shortest stretch looked at is this share of the history.
const SHORTEST_STRETCH: u64 = 200;
/// A stretch is cut into this many slices to see what the site gives back at that scale.
const SLICES: u64 = 8;

/// Steady growth at the end of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The clock at its first rise.
    pub since: u64,
    /// The clock at its last rise.
    pub last_rise: u64,
    /// The longest pause among its latest rises, and at least one bucket.
    pub recent_gap: u64,
    /// How often it rose. Rises within one bucket count once.
    pub rises: usize,
    /// What it gained after its first rise.
    pub gained_bytes: u64,
}

impl Growth {
    /// How long it went on, in allocations.
    pub fn length(&self) -> u64 {
        self.last_rise - self.since
    }

    /// Whether it can still be called growing at `clock`, or has levelled off.
    pub fn goes_on_at(&self, clock: u64) -> bool {
        clock.saturating_sub(self.last_rise) <= self.recent_gap.saturating_mul(3)
    }
}

/// What a site never gave back, from each moment on: the least floor of all later buckets.
struct Floor(Vec<(u64, u64)>);

impl Floor {
    fn of(points: &[(u64, Range)]) -> Self {
        let mut least = u64::MAX;
        let mut kept: Vec<_> = points
            .iter()
            .rev()
            .map(|&(clock, range)| {
                least = least.min(range.least);
                (clock, least)
            })
            .collect();
        kept.reverse();
        kept.dedup_by_key(|&mut (_, bytes)| bytes);
        Self(kept)
    }

    fn at(&self, clock: u64) -> u64 {
        self.0[..self.0.partition_point(|&(since, _)| since <= clock)].last().map_or(0, |&(_, bytes)| bytes)
    }

    fn rises_after(&self, clock: u64) -> &[(u64, u64)] {
        &self.0[self.0.partition_point(|&(since, _)| since <= clock)..]
    }
}

fn largest_fall(ranges: impl Iterator<Item = Range>) -> u64 {
    let mut highest = 0u64;
    ranges.fold(0, |fall, range| {
        let fall = fall.max(highest.saturating_sub(range.least));
        highest = highest.max(range.greatest);
        fall
    })
}

/// The most that the site ever gave back after holding it for about `slice` allocations. Temporaries that come and go
/// faster do not count, so they cannot hide a small leak on the same line.
fn given_back(points: &[(u64, Range)], slice: u64, coarse_width: u64) -> u64 {
    if slice < coarse_width {
        // Older buckets are too wide to tell how long anything was held.
        return largest_fall(points.iter().map(|&(_, range)| range));
    }
    largest_fall(points.chunk_by(|first, second| first.0 / slice == second.0 / slice).map(|slice| {
        let floor = slice.iter().map(|(_, range)| range.least).min().unwrap_or(0);
        Range { least: floor, greatest: floor }
    }))
}

/// Finds steady growth up to the site's last allocation, at `until`, after which it held `final_bytes`.
pub fn find(grid: &Grid, history: &[Range], until: u64, final_bytes: u64) -> Option<Growth> {
    // The bucket of the last allocation may also hold a final release, such as `main()` returning.
    let mut points: Vec<_> = grid
        .buckets()
        .zip(history)
        .take_while(|(bucket, _)| bucket.end <= until)
        .map(|(bucket, &range)| (bucket.start, range))
        .collect();
    points.push((until, Range { least: final_bytes, greatest: final_bytes }));
    let kept = Floor::of(&points);
    if kept.0.len() < MIN_RISES {
        return None;
    }

    // The longest final stretch with a gain in each quarter.
    let quarters = |length: u64| [0, 1, 2, 3, 4].map(|quarter| kept.at(until - length + length * quarter / 4));
    let lengths = std::iter::successors(Some(until), |length| Some(length * 7 / 8));
    let mut lengths = lengths.take_while(|&length| length >= (until / SHORTEST_STRETCH).max(MIN_RISES as u64));
    let length = lengths.find(|&length| quarters(length).is_sorted_by(|earlier, later| earlier < later))?;
    let (levels, rises) = (quarters(length), kept.rises_after(until - length));

    // The first quarter may hold what the site needs anyway, so the last is compared with the second.
    let is_slowing =
        rises.len() >= RISES_TO_SEE_SLOWING && ((levels[4] - levels[3]) as f64) < 0.4 * (levels[2] - levels[1]) as f64;
    let outgrows_its_swings =
        (levels[4] - levels[2]) as f64 > 1.5 * given_back(&points, length / SLICES, grid.coarse_width()) as f64;
    if rises.len() < MIN_RISES || is_slowing || !outgrows_its_swings {
        return None;
    }
    let (first, last) = (rises.first()?, rises.last()?);
    // The last point is exact, while the others are floors, so a rise there may be only a temporary.
    let certain = &rises[..rises.len() - usize::from(last.0 == until)];
    Some(Growth {
        since: first.0,
        last_rise: certain.last()?.0,
        recent_gap: certain
            .windows(2)
            .rev()
            .take(RISES_TO_SEE_SLOWING)
            .map(|pair| pair[1].0 - pair[0].0)
            .max()?
            .max(grid.tick_width()),
        rises: rises.len(),
        gained_bytes: last.1 - first.1,
    })
}
