//! Matches the stacks of two snapshots, when lines may have moved between them.

use super::snapshot::{Row, Snapshot};
use gpuleak_report::grouped;
use serde::Serialize;
use std::collections::HashSet;
use std::hash::Hash;

/// How a stack was found on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Match {
    /// The same functions and lines.
    Exact,
    /// The same functions, at other lines or offsets.
    Moved,
    /// The same functions, but which line became which is unknown, so their stacks count as one.
    Function,
    /// It is on one side only.
    None,
}

/// Stacks that count as the same.
pub(super) struct Pair<'a> {
    pub before: Vec<&'a Row>,
    pub after: Vec<&'a Row>,
    pub matched: Match,
}

/// Stacks of both sides, each in the order of their lines.
#[derive(Default)]
struct Unpaired<'a> {
    before: Vec<&'a Row>,
    after: Vec<&'a Row>,
}

impl<'a> Unpaired<'a> {
    fn split_by<K: Hash + Eq>(self, key: impl Fn(&'a Row) -> K) -> Vec<Self> {
        let sided = |rows: Vec<&'a Row>, is_after| rows.into_iter().map(move |row| (row, is_after));
        let groups = grouped(sided(self.before, false).chain(sided(self.after, true)), |&(row, _)| key(row));
        let side = |group: &[(&'a Row, bool)], wanted| {
            group.iter().filter(|&&(_, is_after)| is_after == wanted).map(|&(row, _)| row).collect()
        };
        groups.iter().map(|group| Self { before: side(group, false), after: side(group, true) }).collect()
    }

    /// Pairs, in order, the stacks whose key is as common on one side as on the other. Returns the rest.
    fn pair_by<K: Hash + Eq>(self, pairs: &mut Vec<Pair<'a>>, key: impl Fn(&'a Row) -> K) -> Self {
        let mut rest = Self::default();
        for Self { before, after } in self.split_by(key) {
            if before.len() == after.len() {
                pairs.extend(before.into_iter().zip(after).map(|(old, new)| Pair {
                    matched: if old.positions == new.positions { Match::Exact } else { Match::Moved },
                    before: vec![old],
                    after: vec![new],
                }));
            } else {
                rest.before.extend(before);
                rest.after.extend(after);
            }
        }
        rest.before.sort_by_key(|row| &row.positions);
        rest.after.sort_by_key(|row| &row.positions);
        rest
    }

    /// Whether one side has every position of the other, which shows that no line moved.
    fn is_nested(&self) -> bool {
        let positions = |rows: &[&'a Row]| rows.iter().map(|row| &row.positions).collect::<HashSet<_>>();
        let (before, after) = (positions(&self.before), positions(&self.after));
        before.is_subset(&after) || after.is_subset(&before)
    }

    /// Pairs up stacks that all pass through the same functions.
    fn settle(self, pairs: &mut Vec<Pair<'a>>) {
        let is_quoted = self.before.iter().chain(&self.after).all(|row| row.text.is_some());
        let rest = if is_quoted {
            self.pair_by(pairs, |row| row.text)
                .pair_by(pairs, |row| (row.text, row.identity))
                .pair_by(pairs, |row| (row.text, &row.positions))
                .pair_by(pairs, |row| &row.positions)
        } else if self.is_nested() {
            self.pair_by(pairs, |row| row.identity).pair_by(pairs, |row| &row.positions)
        } else if self.before.len() == self.after.len() {
            self.pair_by(pairs, |_| ())
        } else {
            return pairs.push(Pair { before: self.before, after: self.after, matched: Match::Function });
        };
        let alone = |before, after| Pair { before, after, matched: Match::None };
        pairs.extend(rest.before.into_iter().map(|row| alone(vec![row], Vec::new())));
        pairs.extend(rest.after.into_iter().map(|row| alone(Vec::new(), vec![row])));
    }
}

/// Every stack of both snapshots, each in exactly one pair.
pub(super) fn pairs<'a>(before: &'a Snapshot, after: &'a Snapshot) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for alike in (Unpaired { before: before.rows(), after: after.rows() }).split_by(|row| row.shape) {
        alike.settle(&mut pairs);
    }
    pairs
}
