//! Stretches of a trace that repeat an earlier one, as the parts of an accumulated batch do. A replay can pass over them.

use foldhash::HashMap;
use foldhash::quality::FixedState;
use std::hash::{BuildHasher, Hash};

/// A shorter stretch is replayed faster than it is found.
const LEAST_EVENTS: usize = 64;

/// A stretch of events that frees exactly what it allocates, and repeats an earlier one with the same tensors live. The
/// fields are positions in the events.
#[derive(Debug, PartialEq, Eq)]
pub struct Round {
    pub start: usize,
    pub end: usize,
    pub earlier_start: usize,
}

/// The rounds in `events`, sorted by start. An event is a tensor's birth or death, and `likeness` compares tensors.
pub fn find<L: Hash>(events: &[u32], likeness: impl Fn(u32) -> L) -> Vec<Round> {
    let (hasher, mut rounds) = (FixedState::default(), Vec::new());
    let (mut births, mut contents) = (HashMap::default(), Vec::with_capacity(events.len()));
    let (mut live, mut last_with, mut earlier) = (0, HashMap::from_iter([(0, 0)]), HashMap::default());
    for (position, &tensor) in events.iter().enumerate() {
        let age = position - *births.entry(tensor).or_insert(position);
        contents.push(hasher.hash_one((likeness(tensor), age)));
        live ^= hasher.hash_one(tensor);
        let end = position + 1;
        if let Some(start) = last_with.insert(live, end).filter(|start| end - start >= LEAST_EVENTS) {
            let same = earlier
                .insert((live, end - start), start)
                .filter(|&it| contents[it..][..end - start] == contents[start..]);
            rounds.extend(same.map(|earlier_start| Round { start, end, earlier_start }));
        }
    }
    rounds.sort_by_key(|round| round.start);
    rounds
}

#[cfg(test)]
mod tests {
    use super::{Round, find};

    #[test]
    fn only_a_stretch_of_the_same_sizes_among_the_same_tensors_is_a_round() {
        let part = |first: u32| (first..first + 32).chain(first..first + 32);
        let events: Vec<_> = [100, 200, 300].into_iter().flat_map(part).chain([7]).chain(part(400)).collect();
        assert_eq!(find(&events, |tensor| tensor == 305), [Round { start: 64, end: 128, earlier_start: 0 }]);
    }
}
