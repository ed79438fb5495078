//! What grew between two moments, of one run or of two. `docs/diff.md` explains the rules.

mod matching;
mod moment;
mod snapshot;

pub use matching::Match;
pub use moment::{Moment, NoSuchMoment};
pub use snapshot::{Held, Kind, Side, Snapshot};

use gpuleak_report::model::{Place, Stack};
use matching::Pair;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Two moments compared. Its JSON form is a contract, as the report's is.
#[derive(Debug, Serialize)]
pub struct Diff {
    /// The version of this structure.
    pub schema: u32,
    /// The first moment.
    pub before: Side,
    /// The second moment.
    pub after: Side,
    /// One for each kind of block. Arrays lie inside segments, so these must not be added up.
    pub totals: Vec<Total>,
    /// The stacks whose memory changed, the largest growth first and segments last.
    pub changes: Vec<Change>,
}

/// What was held at both moments.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Growth {
    /// Held at the first moment.
    pub before: Held,
    /// Held at the second moment.
    pub after: Held,
    /// Negative if it shrank.
    pub growth_bytes: i64,
}

impl Growth {
    fn new(before: Held, after: Held) -> Self {
        let signed = |held: Held| i64::try_from(held.bytes).unwrap_or(i64::MAX);
        Self { before, after, growth_bytes: signed(after) - signed(before) }
    }

    /// The total growth of several stacks of one kind.
    pub fn of_all(changes: &[&Change]) -> Self {
        let growths = || changes.iter().map(|change| change.growth);
        Self::new(growths().map(|growth| growth.before).sum(), growths().map(|growth| growth.after).sum())
    }

    /// Whether the bytes differ, or the blocks are known to.
    pub fn is_change(&self) -> bool {
        self.growth_bytes != 0 || self.before.blocks.zip(self.after.blocks).is_some_and(|(old, new)| old != new)
    }
}

/// All blocks of one kind.
#[derive(Debug, Serialize)]
pub struct Total {
    /// The kind of block.
    #[serde(flatten)]
    pub kind: Kind,
    /// What was held at both moments.
    #[serde(flatten)]
    pub growth: Growth,
}

/// One stack's blocks of one kind.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The blamed line, as it is at the second moment if the stack is there.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// What the blocks are.
    #[serde(flatten)]
    pub kind: Kind,
    /// The devices that the stack allocated on.
    pub devices: BTreeSet<u8>,
    /// What the stack held at both moments.
    #[serde(flatten)]
    pub growth: Growth,
    /// How the stack was found on both sides.
    pub matched: Match,
    /// The blamed line's number on the first side.
    pub line_before: Option<u32>,
    /// The Python names that were last seen to keep the blocks alive.
    pub held_by: Vec<String>,
    /// Where they were allocated.
    pub stack: Stack,
}

impl Change {
    fn of(Pair { before, after, matched }: Pair) -> Option<Self> {
        let shown = after.iter().max_by_key(|row| row.held.bytes).or(before.first())?;
        let growth = Growth::new(before.iter().map(|row| row.held).sum(), after.iter().map(|row| row.held).sum());
        Some(Self {
            place: shown.place.clone(),
            kind: shown.kind,
            devices: before.iter().chain(&after).flat_map(|row| row.devices.iter().copied()).collect(),
            growth,
            matched,
            line_before: before.first().filter(|_| matched != Match::Function).and_then(|row| row.place.line),
            held_by: shown.held_by.clone(),
            stack: shown.stack.clone(),
        })
    }
}

impl Diff {
    /// Matches the stacks of two snapshots.
    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let mut changes: Vec<_> = matching::pairs(before, after).into_iter().filter_map(Change::of).collect();
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for change in &changes {
            by_kind.entry(change.kind).or_default().push(change);
        }
        let totals = by_kind.into_iter().map(|(kind, all)| Total { kind, growth: Growth::of_all(&all) }).collect();
        changes.retain(|change| change.growth.is_change());
        changes.sort_by_key(|change| (change.kind.segment, Reverse(change.growth.growth_bytes)));
        Self { schema: 1, before: before.side(), after: after.side(), totals, changes }
    }
}
