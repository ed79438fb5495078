//! How one history grew. A pure function of the history; `docs/diagnosis.md` explains the rule.

use crate::diagnosis::thresholds::{ABOVE_SWINGS, PAUSE_CHANCE, PAUSE_FACTOR, SLICES, Share};
use gpuleak_recording::Range;
use gpuleak_recording::clock::Grid;

/// A step in what a site never gave back.
#[derive(Clone, Copy, Debug)]
struct Rise {
    /// It came between these two clocks.
    from: u64,
    to: u64,
    level: u64,
}

/// What a history gained and kept.
#[derive(Clone, Debug)]
pub struct Growth {
    rises: Vec<Rise>,
    /// How many of them are more than the site's usual swings.
    pub certain_rises: usize,
    /// What it held after those.
    pub certain_bytes: u64,
    /// When it began.
    pub since: u64,
    /// When the last certain rise came.
    pub last_rise: u64,
    /// The most that it had given back before it began.
    pub swing_bytes: u64,
    /// The most that it ever gave back, not counting temporaries. A full cache of varied sizes wanders by this much.
    pub dip_bytes: u64,
    /// The longest pause that is usual for it.
    usual_gap: u64,
}

fn largest_fall(ranges: impl Iterator<Item = Range>) -> u64 {
    let mut highest = 0u64;
    ranges.fold(0, |fall, range| {
        let fall = fall.max(highest.saturating_sub(range.least));
        highest = highest.max(range.greatest);
        fall
    })
}

/// The most that the site gave back after holding it for about `slice` allocations. Temporaries that come and go faster do
/// not count, so they cannot hide a small leak on the same line.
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

/// The first rises are left out. They may be what the site needs anyway, long before it began to grow.
fn longest_gap(rises: &[Rise]) -> u64 {
    let gaps = rises[Share::Quarter.of(rises.len() as u64) as usize..].iter();
    let gaps = gaps.clone().zip(gaps.skip(1)).map(|(rise, next)| next.to - rise.to);
    gaps.chain(rises.last().map(|last| last.to - last.from)).fold(1, u64::max)
}

/// The growth of a site that first allocated at `began`, and held `final_bytes` after it last did at `until`.
pub fn find(grid: &Grid, history: &[Range], began: u64, until: u64, final_bytes: u64) -> Option<Growth> {
    // The bucket of the last allocation may also hold a final release, such as `main()` returning.
    let whole = grid.buckets().zip(history).take_while(|(bucket, _)| bucket.start <= until);
    let mut points: Vec<_> = whole.map(|(bucket, &range)| (bucket.start, range)).collect();
    let last_start = points.pop()?.0;
    points.push((until, Range { least: final_bytes, greatest: final_bytes }));

    let (mut rises, mut level) = (Vec::new(), final_bytes);
    for index in (0..points.len()).rev() {
        let before = index.checked_sub(1).map_or((0, 0), |index| (points[index].0, points[index].1.least.min(level)));
        if before.1 < level {
            let to = points[index].0;
            rises.push((index, Rise { from: before.0.min(last_start).max(began).min(to), to, level }));
        }
        level = before.1;
    }
    rises.reverse();

    // Ignore the final rises if they add little more than the site's largest earlier drop: they may be one epoch's
    // results.
    let is_a_swing = |position: usize| {
        let ((index, rise), base) = (rises[position], position.checked_sub(1).map_or(0, |it| rises[it].1.level));
        let swing = given_back(&points[..index], (until - rise.from) / SLICES, grid.coarse_width());
        (final_bytes - base) as f64 <= ABOVE_SWINGS * swing as f64
    };
    let certain_rises = (0..rises.len()).position(is_a_swing).unwrap_or(rises.len());
    let middle = rises[..certain_rises].get(Share::Half.of(certain_rises as u64) as usize)?;
    let swing_bytes = given_back(&points[..middle.0], (until - middle.1.from) / SLICES, grid.coarse_width());
    let rises: Vec<_> = rises.into_iter().map(|(_, rise)| rise).collect();
    let (certain, last) = (&rises[..certain_rises], *rises[..certain_rises].last()?);
    let longest_gap = longest_gap(certain);
    let mut growth = Growth {
        certain_rises,
        certain_bytes: last.level,
        since: rises[0].from,
        last_rise: last.to,
        swing_bytes,
        dip_bytes: given_back(&points, grid.coarse_width(), grid.coarse_width()),
        usual_gap: 0,
        rises,
    };
    // The ignored final rises must not look like a pause, so allow the time that as many bytes last took to gain.
    let pace = last.to - growth.clock_at(last.level.saturating_sub(final_bytes - last.level)).min(last.to);
    growth.usual_gap = longest_gap.max(pace);
    Some(growth)
}

impl Growth {
    /// How long it went on, in allocations.
    pub fn length(&self) -> u64 {
        self.last_rise.saturating_sub(self.since)
    }

    /// Leaves out the rises after `clock`, and the pauses between them.
    pub fn end_by(&mut self, clock: u64) {
        if clock < self.last_rise {
            self.last_rise = clock.max(self.since);
            let before = self.rises.partition_point(|rise| rise.to <= clock);
            self.usual_gap = longest_gap(&self.rises[..before]).min(self.length().max(1));
        }
    }

    /// About when it first kept `bytes`.
    fn clock_at(&self, bytes: u64) -> u64 {
        let position = self.rises.partition_point(|rise| rise.level < bytes).min(self.rises.len() - 1);
        let (rise, base) = (self.rises[position], position.checked_sub(1).map_or(0, |it| self.rises[it].level));
        let share = bytes.saturating_sub(base) as f64 / (rise.level - base) as f64;
        rise.from + ((rise.to - rise.from) as f64 * share.min(1.0)) as u64
    }

    /// When it had gained all but this share of what is certain.
    pub fn before_last(&self, share: Share) -> u64 {
        self.clock_at(self.certain_bytes - share.of(self.certain_bytes)).min(self.last_rise)
    }

    /// What it kept from `clock` on.
    pub fn level_at(&self, clock: u64) -> u64 {
        self.rises[..self.rises.partition_point(|rise| rise.to <= clock)].last().map_or(0, |rise| rise.level)
    }

    /// How many certain rises came after `clock`.
    pub fn rises_after(&self, clock: u64) -> usize {
        self.rises[..self.certain_rises].iter().filter(|rise| rise.from >= clock).count()
    }

    /// Whether it had ended by `clock`, given that it came in so many steps.
    pub fn has_ended_by(&self, clock: u64, steps: u64) -> bool {
        let (pause, length) = (clock.saturating_sub(self.last_rise), self.length().max(1) as f64);
        pause > self.usual_gap.saturating_mul(PAUSE_FACTOR)
            && (length / (length + pause as f64)).powf(steps as f64) < PAUSE_CHANCE
    }

    /// Whether even its first half had a pause of a twentieth of the time up to `clock`.
    pub fn came_in_bursts(&self, clock: u64) -> bool {
        let first_half = &self.rises[..=Share::Half.of(self.certain_rises as u64) as usize];
        Share::Twentieth.is_exceeded(longest_gap(first_half), clock.saturating_sub(self.since))
    }

    /// What it gained in the last three quarters of the time up to `clock`.
    pub fn gains_by_quarter(&self, clock: u64) -> [u64; 3] {
        let quarter = Share::Quarter.of(clock.saturating_sub(self.since));
        let before_end = |quarters: usize| self.level_at(clock - quarter * quarters as u64);
        let mut gains = std::array::from_fn(|index| before_end(index).saturating_sub(before_end(index + 1)));
        gains.reverse();
        gains
    }
}
