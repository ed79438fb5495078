//! Pools that sleep: their pages are unmapped and later mapped again, while their arrays keep their addresses.

use crate::Charge;
use std::collections::BTreeMap;
use std::ops::Range;

/// How many bytes two ranges share.
pub fn overlap(first: &Range<u64>, second: &Range<u64>) -> u64 {
    first.end.min(second.end).saturating_sub(first.start.max(second.start))
}

/// The keys of the entries that overlap `range`. No two entries overlap each other.
pub(crate) fn starts_in<T>(entries: &BTreeMap<u64, T>, range: &Range<u64>, bytes: impl Fn(&T) -> u64) -> Vec<u64> {
    let below = entries.range(..range.end).rev();
    below.take_while(|&(start, entry)| start + bytes(entry) > range.start).map(|(&start, _)| start).collect()
}

/// A live array that has no memory beneath some or all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sleeper {
    /// The whole array.
    pub charge: Charge,
    /// The part that is not mapped.
    pub asleep_bytes: u64,
}

/// Sleepers by address.
#[derive(Default)]
pub struct Sleepers(BTreeMap<u64, Sleeper>);

impl Sleepers {
    /// Adds an array that is about to lose memory.
    pub fn insert(&mut self, address: u64, charge: Charge) {
        self.0.insert(address, Sleeper { charge, asleep_bytes: 0 });
    }

    /// Takes out an array that was freed, if it is `wanted`.
    #[cold]
    pub fn take_if(&mut self, address: u64, wanted: impl Fn(Charge) -> bool) -> Option<Sleeper> {
        wanted(self.0.get(&address)?.charge).then(|| self.0.remove(&address))?
    }

    /// Every sleeper, with its address.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Sleeper)> {
        self.0.iter().map(|(&address, &sleeper)| (address, sleeper))
    }

    fn each_in(&mut self, range: &Range<u64>, mut visit: impl FnMut(u64, &mut Sleeper, u64)) {
        for address in starts_in(&self.0, range, |sleeper| sleeper.charge.bytes) {
            self.0.entry(address).and_modify(|sleeper| {
                visit(address, sleeper, overlap(range, &(address..address + sleeper.charge.bytes)));
            });
        }
    }

    /// Notes an unmapping, and tells `lost` how many bytes each array lost.
    pub fn unmap(&mut self, range: &Range<u64>, mut lost: impl FnMut(Charge, u64)) {
        self.each_in(range, |_, sleeper, bytes| {
            let bytes = bytes.min(sleeper.charge.bytes - sleeper.asleep_bytes);
            sleeper.asleep_bytes += bytes;
            lost(sleeper.charge, bytes);
        });
    }

    /// Notes a mapping, and tells `regained` how many bytes each array got back. Takes out those that are whole again.
    pub fn map(&mut self, range: &Range<u64>, mut regained: impl FnMut(Charge, u64)) -> Vec<(u64, Charge)> {
        let mut awake = Vec::new();
        self.each_in(range, |address, sleeper, bytes| {
            let bytes = bytes.min(sleeper.asleep_bytes);
            sleeper.asleep_bytes -= bytes;
            regained(sleeper.charge, bytes);
            awake.extend((sleeper.asleep_bytes == 0).then_some((address, sleeper.charge)));
        });
        awake.iter().for_each(|(address, _)| _ = self.0.remove(address));
        awake
    }
}

/// The unmapped ranges where segments were, with their owners. What is mapped there next belongs to that owner.
pub struct Vacancies<Owner>(BTreeMap<u64, (u64, Owner)>);

impl<Owner> Default for Vacancies<Owner> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Owner: Copy> Vacancies<Owner> {
    /// Notes that a segment was unmapped.
    pub fn insert(&mut self, range: &Range<u64>, owner: Owner) {
        self.take(range);
        self.0.insert(range.start, (range.end - range.start, owner));
    }

    /// Takes out a range that was mapped or given up, and returns the owner of any vacancy in it.
    pub fn take(&mut self, range: &Range<u64>) -> Option<Owner> {
        let mut found = None;
        for start in starts_in(&self.0, range, |&(bytes, _)| bytes) {
            let (bytes, owner) = self.0.remove(&start)?;
            let rests = [start..range.start, range.end..start + bytes].into_iter().filter(|rest| !rest.is_empty());
            self.0.extend(rests.map(|rest| (rest.start, (rest.end - rest.start, owner))));
            found = Some(owner);
        }
        found
    }

    /// The owners of the vacancies of exactly this size.
    pub fn of_size(&self, bytes: u64) -> impl Iterator<Item = Owner> {
        self.0.values().filter(move |vacancy| vacancy.0 == bytes).map(|&(_, owner)| owner)
    }
}

#[cfg(test)]
mod tests {
    use super::{Charge, Sleeper, Sleepers, Vacancies};

    #[test]
    fn an_array_across_two_mappings_sleeps_and_wakes_in_parts() {
        let (array, mut sleepers, mut changes) = (Charge::new(1, 100), Sleepers::default(), Vec::new());
        sleepers.insert(1070, array);
        for range in [900..1000, 1000..1100, 1100..1200] {
            sleepers.unmap(&range, |_, bytes| changes.push(bytes));
        }
        assert_eq!(sleepers.map(&(1100..1200), |_, bytes| changes.push(bytes)), []);
        assert_eq!(sleepers.iter().collect::<Vec<_>>(), [(1070, Sleeper { charge: array, asleep_bytes: 30 })]);
        assert_eq!(sleepers.map(&(1000..1100), |_, bytes| changes.push(bytes)), [(1070, array)]);
        assert_eq!((changes, sleepers.take_if(1070, |_| true)), (vec![30, 70, 70, 30], None));
    }

    #[test]
    fn a_vacancy_is_filled_piece_by_piece() {
        let mut vacancies = Vacancies::default();
        vacancies.insert(&(100..400), 'a');
        assert_eq!([0..100, 200..250, 200..250].map(|range| vacancies.take(&range)), [None, Some('a'), None]);
        assert_eq!([100, 150, 300].map(|bytes| vacancies.of_size(bytes).count()), [1, 1, 0]);
    }
}
