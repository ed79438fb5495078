//! Replaying a run's tensors at another batch size.

use super::pool::{ALIGNMENT_BYTES, Pool, Segments};
use super::rounds::{self, Round};
use std::cell::OnceCell;

/// The time of the death of a tensor that outlives the trace.
pub const NEVER: u32 = u32::MAX;

/// How a tensor's size follows the batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    Fixed,
    /// This share of the size is proportional to the batch.
    Linear(f32),
    /// This share of the size grows with this power of the setting, as two traces have shown.
    Power(f32, u8),
    /// It has the batch in two dimensions.
    Square,
    /// Like `Square`, unless one of the two dimensions is a width that happens to equal the batch.
    MaybeSquare,
    /// It is taken to grow with a larger batch, and not to shrink with a smaller one.
    Unsure,
    /// It has reached a ceiling, and only shrinks once the batch is this many times smaller.
    Capped(f32),
    /// A convolution's workspace. It follows the batch, but cuDNN takes a slower algorithm where there is no room for it.
    Optional,
}

/// One tensor's life, in the times of the trace.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub born: u32,
    pub died: u32,
    pub bytes: u64,
    pub scaling: Scaling,
}

impl Span {
    /// The size at `share` times the batch. As `doubt` falls from 1 to 0, an unsure tensor shrinks more with the batch.
    fn bytes_at(&self, share: f64, doubt: f64) -> u64 {
        let factor = match self.scaling {
            Scaling::Fixed => 1.0,
            Scaling::Linear(part) => 1.0 + f64::from(part) * (share - 1.0),
            Scaling::Power(part, power) => 1.0 + f64::from(part) * (share.powi(power.into()) - 1.0),
            Scaling::Optional => share,
            Scaling::Capped(times) => (share * f64::from(times)).min(share.max(1.0)),
            Scaling::Square => share * share,
            Scaling::MaybeSquare => share * share.max(1.0),
            Scaling::Unsure => doubt * share.max(1.0) + (1.0 - doubt) * share,
        };
        ((self.bytes as f64 * factor).round() as u64).min(1 << 42).next_multiple_of(ALIGNMENT_BYTES)
    }
}

/// The memory limit that a replay must stay within.
#[derive(Clone, Copy)]
pub struct Limit {
    pub bytes: u64,
    pub is_expandable: bool,
    /// The share that is kept clear, for what a replay cannot know.
    pub margin: f64,
}

impl Limit {
    /// The segment layouts that a replay must try.
    fn ways(self) -> &'static [Segments] {
        if self.is_expandable { &[Segments::Expandable] } else { &[Segments::Rising, Segments::Falling] }
    }
}

pub struct Replay {
    spans: Vec<Span>,
    /// The time, whether it is a birth, and the span. At one time, deaths come first.
    events: Vec<(u32, bool, u32)>,
    rounds: OnceCell<Vec<Round>>,
}

impl Replay {
    pub fn new(spans: impl Iterator<Item = Span>) -> Self {
        let spans: Vec<_> = spans.filter(|span| span.bytes > 0 && span.born < span.died).collect();
        let both = |(index, span): (u32, &Span)| [(span.born, true, index), (span.died, false, index)];
        let mut events: Vec<_> = (0..).zip(&spans).flat_map(both).filter(|event| event.0 != NEVER).collect();
        events.sort_unstable();
        Self { spans, events, rounds: OnceCell::new() }
    }

    /// The most that is live at once at `share` times the batch, and when that is last reached.
    pub fn peak(&self, share: f64) -> (u64, u32) {
        self.peak_within(share, u64::MAX)
    }

    /// Like [`Self::peak`], without the optional workspaces that would take the total past `room_bytes`.
    pub fn peak_within(&self, share: f64, room_bytes: u64) -> (u64, u32) {
        self.peak_with(share, room_bytes, 1.0)
    }

    /// The lower and upper bounds of the peak at a `share` under 1, given the unsure and optional tensors.
    pub fn peak_range(&self, share: f64) -> [u64; 2] {
        [self.peak_with(share, 0, 0.0).0, self.peak(share).0]
    }

    fn peak_with(&self, share: f64, room_bytes: u64, doubt: f64) -> (u64, u32) {
        let live = self.events.iter().scan(0u64, |live_bytes, &(time, is_birth, span)| {
            let span = self.spans[span as usize];
            let bytes = span.bytes_at(share, doubt);
            let after = if is_birth { live_bytes.saturating_add(bytes) } else { live_bytes.saturating_sub(bytes) };
            // A workspace lasts for one call, in which nothing else of any size is made.
            if span.scaling == Scaling::Optional {
                return Some((if is_birth && after <= room_bytes { after } else { *live_bytes }, time));
            }
            *live_bytes = after;
            Some((after, time))
        });
        live.max().unwrap_or_default()
    }

    /// The peak at shares of the batch from 0 to a little past both 1 and `fitting`. Those two shares are included.
    pub fn curve(&self, fitting: f64, limit_bytes: u64) -> Vec<(f64, u64)> {
        const POINTS: u32 = 16;
        let even = (0..=POINTS).map(|point| f64::from(point) / f64::from(POINTS) * 1.15 * fitting.max(1.0));
        let mut shares: Vec<_> = even.chain([fitting, 1.0]).collect();
        shares.sort_by(f64::total_cmp);
        let room_bytes = |share: f64| if share <= fitting { limit_bytes } else { u64::MAX };
        shares.into_iter().map(|share| (share, self.peak_within(share, room_bytes(share)).0)).collect()
    }

    fn rounds(&self) -> &[Round] {
        let likeness = |index: u32| {
            let span = self.spans[index as usize];
            (span.bytes, std::mem::discriminant(&span.scaling), span.bytes_at(0.5, 1.0), span.bytes_at(1e-3, 1.0))
        };
        self.rounds.get_or_init(|| rounds::find(&Vec::from_iter(self.events.iter().map(|event| event.2)), likeness))
    }

    /// Replays the events in `pool` and returns it, or `None` if it runs out of memory.
    fn runs_in(&self, mut pool: Pool, share: f64, doubt: f64) -> Option<Pool> {
        let (mut addresses, mut rounds) = (vec![None; self.spans.len()], self.rounds().iter().peekable());
        let (mut position, mut unchanged_since) = (0, 0);
        while let Some(&(_, is_birth, index)) = self.events.get(position) {
            // With the same segments and the same blocks in use, a round goes just as it did before.
            if let Some(round) = rounds.next_if(|round| round.start <= position) {
                if round.start == position && unchanged_since <= round.earlier_start {
                    position = round.end;
                }
                continue;
            }
            let changes = pool.changes;
            let (span, address) = (self.spans[index as usize], &mut addresses[index as usize]);
            let bytes = span.bytes_at(share, doubt);
            match (is_birth, span.scaling) {
                // The workspace size of cuDNN's fallback algorithm is unknown too, so it varies with `doubt`.
                (true, Scaling::Optional) => {
                    let sizes = [1.0, 0.75 * doubt, 0.25 * doubt].map(|part| (bytes as f64 * part) as u64);
                    *address = sizes.into_iter().find_map(|bytes| pool.allocate(bytes));
                }
                (true, _) => *address = Some(pool.allocate(bytes)?),
                (false, _) => address.iter().for_each(|&address| pool.free(address)),
            }
            position += 1;
            if pool.changes != changes {
                unchanged_since = position;
            }
        }
        Some(pool)
    }

    /// Whether the run fits. Fragmentation is sensitive to small changes, so the replay must succeed for several
    /// segment layouts, limits and sizes of the unsure tensors.
    pub fn fits(&self, share: f64, limit: Limit) -> bool {
        let limits = [1.0, 0.5, 0.0].map(|part| (limit.bytes as f64 * (1.0 - part * limit.margin)) as u64);
        let has_doubt = self.spans.iter().any(|span| matches!(span.scaling, Scaling::Unsure | Scaling::Optional));
        let is_in_doubt = has_doubt && (share < 1.0 || self.peak(share).0 > limits[0]);
        let doubts = if is_in_doubt { &[1.0, 0.75, 0.5, 0.25, 0.0][..] } else { &[1.0] };
        // A pool that never met a limit does the same under any higher one.
        let runs = |way, doubt| {
            let mut pools = limits.iter().map(|&bytes| self.runs_in(Pool::new(way, bytes), share, doubt));
            pools.find(|pool| pool.as_ref().is_none_or(|pool| !pool.has_met_limit)).is_none_or(|pool| pool.is_some())
        };
        self.peak_within(share, 0).0 <= limits[0]
            && limit.ways().iter().all(|&way| doubts.iter().all(|&doubt| runs(way, doubt)))
    }

    /// The same as [`Self::largest_batch`], by the peak alone.
    pub fn largest_without_holes(&self, batch: u64, most: u64, limit_bytes: u64) -> u64 {
        last_where(most, |other| self.peak_within(other as f64 / batch as f64, 0).0 <= limit_bytes)
    }

    /// Like [`Self::largest_batch`], but one successful replay is enough. Only a real run can confirm the result.
    pub fn largest_with_luck(&self, batch: u64, most: u64, limit: Limit) -> u64 {
        let runs =
            |other: u64, &way| self.runs_in(Pool::new(way, limit.bytes), other as f64 / batch as f64, 1.0).is_some();
        self.largest_where(batch, most, limit.bytes, |other| limit.ways().iter().any(|way| runs(other, way)))
    }

    /// The largest batch up to `most` that fits, where the trace's is `batch`. 0 if none does.
    pub fn largest_batch(&self, batch: u64, most: u64, limit: Limit) -> u64 {
        self.largest_where(batch, most, limit.bytes, |other| self.fits(other as f64 / batch as f64, limit))
    }

    fn largest_where(&self, batch: u64, most: u64, limit_bytes: u64, fits: impl Fn(u64) -> bool) -> u64 {
        const TRIES: usize = 12;
        let without_holes = self.largest_without_holes(batch, most, limit_bytes);
        // A batch may fit where a smaller one does not, so those near the top are tried one by one.
        let falling = std::iter::successors(Some(without_holes), |&it| it.checked_sub((it / 50).max(1)));
        let near: Vec<_> = falling.take(TRIES).collect();
        let fits = |other: u64| other == 0 || fits(other);
        near.iter().copied().find(|&it| fits(it)).unwrap_or_else(|| last_where(near[near.len() - 1], fits))
    }
}

/// The largest number up to `most` for which `holds` is true, by bisection. It is assumed true for 0.
pub fn last_where(most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if holds(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}

#[cfg(test)]
mod tests {
    use super::{Limit, NEVER, Replay, Scaling, Span};

    fn largest(scaling: Scaling, limit_mib: u64) -> u64 {
        let weights = Span { born: 0, died: NEVER, bytes: 100 << 20, scaling: Scaling::Fixed };
        let replay = Replay::new([weights, Span { born: 1, died: 2, bytes: 200 << 20, scaling }].into_iter());
        replay.largest_batch(10, 10 << 16, Limit { bytes: limit_mib << 20, is_expandable: false, margin: 0.0 })
    }

    #[test]
    fn only_what_follows_the_batch_is_scaled() {
        assert_eq!([100, 200, 900].map(|limit| largest(Scaling::Linear(1.0), limit)), [0, 5, 40]);
        assert_eq!([200, 900].map(|limit| largest(Scaling::Square, limit)), [7, 20]);
    }

    #[test]
    fn a_capped_buffer_shrinks_late_and_an_optional_one_never_stands_in_the_way() {
        assert_eq!([200, 900].map(|limit| largest(Scaling::Capped(2.5), limit)), [2, 40]);
        assert!(largest(Scaling::Optional, 120) > 1000);
    }

    #[test]
    fn a_doubt_never_makes_the_batch_larger() {
        assert_eq!([200, 900].map(|limit| largest(Scaling::Unsure, limit)), [0, 40]);
        assert_eq!([200, 900].map(|limit| largest(Scaling::MaybeSquare, limit)), [5, 20]);
    }
}
