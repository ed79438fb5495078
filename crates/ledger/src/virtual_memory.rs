//! Memory from `cuMemCreate`. It is freed only when its last handle is released and its last mapping is gone.

use crate::sleep::starts_in;
use crate::{Charge, lock};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Mutex;

/// One thing that keeps an allocation alive, taken out for the length of a call.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    allocation: u64,
    through: Through,
}

#[derive(Clone, Copy, Debug)]
enum Through {
    Handle(u64),
    Mapping { address: u64, bytes: u64 },
}

#[derive(Default)]
struct State {
    /// Each charge and its number of holds. The key is our own, since a handle may be reused while a mapping survives.
    allocations: HashMap<u64, (Charge, u32)>,
    /// The allocation and number of references behind each handle value.
    handles: HashMap<u64, (u64, u32)>,
    /// The allocation and length at each mapped address.
    mappings: BTreeMap<u64, (u64, u64)>,
    created: u64,
}

impl State {
    fn link(&mut self, hold: Hold) {
        match hold.through {
            Through::Handle(handle) => self.handles.entry(handle).or_insert((hold.allocation, 0)).1 += 1,
            Through::Mapping { address, bytes } => drop(self.mappings.insert(address, (hold.allocation, bytes))),
        }
    }

    fn add(&mut self, allocation: u64, through: Through) {
        self.allocations.entry(allocation).and_modify(|(_, holds)| *holds += 1);
        self.link(Hold { allocation, through });
    }
}

/// The live `cuMemCreate` allocations of a process. Bytes count once, at creation.
#[derive(Default)]
pub struct VirtualMemory(Mutex<State>);

impl VirtualMemory {
    /// Notes a `cuMemCreate`.
    pub fn create(&self, handle: u64, charge: Charge) {
        let mut state = lock(&self.0);
        state.created += 1;
        let allocation = state.created;
        state.allocations.insert(allocation, (charge, 0));
        state.handles.remove(&handle);
        state.add(allocation, Through::Handle(handle));
    }

    /// Notes a `cuMemMap`, and returns what was mapped.
    pub fn map(&self, address: u64, bytes: u64, handle: u64) -> Option<Charge> {
        let mut state = lock(&self.0);
        let &(allocation, _) = state.handles.get(&handle)?;
        state.add(allocation, Through::Mapping { address, bytes });
        state.allocations.get(&allocation).map(|&(charge, _)| charge)
    }

    /// One mapping of each allocation that is mapped in `range`, with the allocation's charge.
    pub fn mappings_in(&self, range: &Range<u64>) -> Vec<(Range<u64>, Charge)> {
        let state = lock(&self.0);
        let mut seen = HashSet::new();
        let describe = |start: u64| {
            let &(allocation, bytes) = state.mappings.get(&start).filter(|mapping| seen.insert(mapping.0))?;
            Some((start..start + bytes, state.allocations.get(&allocation)?.0))
        };
        starts_in(&state.mappings, range, |&(_, bytes)| bytes).into_iter().filter_map(describe).collect()
    }

    /// Replaces the charge of the allocation that is mapped at `address`.
    pub fn set_charge(&self, address: u64, charge: Charge) {
        let mut state = lock(&self.0);
        if let Some(&(allocation, _)) = state.mappings.get(&address) {
            state.allocations.entry(allocation).and_modify(|entry| entry.0 = charge);
        }
    }

    /// Notes a `cuMemRetainAllocationHandle`, whose address may lie anywhere inside a mapping.
    pub fn retain(&self, handle: u64, address: u64) {
        let mut state = lock(&self.0);
        if let Some((&start, &(allocation, bytes))) = state.mappings.range(..=address).next_back()
            && address - start < bytes
        {
            state.add(allocation, Through::Handle(handle));
        }
    }

    /// Takes out one reference to a handle.
    pub fn take_handle(&self, handle: u64) -> Vec<Hold> {
        let mut state = lock(&self.0);
        let Some((allocation, references)) = state.handles.remove(&handle) else { return Vec::new() };
        if references > 1 {
            state.handles.insert(handle, (allocation, references - 1));
        }
        vec![Hold { allocation, through: Through::Handle(handle) }]
    }

    /// Takes out the mappings in a range; one call may unmap several.
    pub fn take_mappings(&self, address: u64, bytes: u64) -> Vec<Hold> {
        let mut state = lock(&self.0);
        let hold = |(&address, &(allocation, bytes))| {
            (address, Hold { allocation, through: Through::Mapping { address, bytes } })
        };
        let taken: Vec<_> = state.mappings.range(address..address.saturating_add(bytes)).map(hold).collect();
        taken.into_iter().filter_map(|(address, hold)| state.mappings.remove(&address).and(Some(hold))).collect()
    }

    /// Puts holds back after the call failed.
    pub fn put_back(&self, holds: Vec<Hold>) {
        let mut state = lock(&self.0);
        holds.into_iter().for_each(|hold| state.link(hold));
    }

    /// Ends holds after the call succeeded, and returns the allocations which that freed.
    pub fn end(&self, holds: Vec<Hold>) -> Vec<Charge> {
        let mut state = lock(&self.0);
        let freed = |hold: Hold| {
            let (_, holds) = state.allocations.get_mut(&hold.allocation)?;
            *holds -= 1;
            (*holds == 0).then(|| state.allocations.remove(&hold.allocation))?.map(|(charge, _)| charge)
        };
        holds.into_iter().filter_map(freed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Charge, VirtualMemory};

    const FIRST: Charge = Charge::new(1, 100);
    const SECOND: Charge = Charge::new(2, 100);

    #[test]
    fn a_mapping_outlives_its_handle_even_if_the_value_is_reused() {
        let memory = VirtualMemory::default();
        memory.create(7, FIRST);
        memory.map(1000, 100, 7);
        assert_eq!(memory.end(memory.take_handle(7)), []);
        memory.create(7, SECOND);
        assert_eq!(memory.end(memory.take_mappings(1000, 100)), [FIRST]);
        assert_eq!(memory.end(memory.take_handle(7)), [SECOND]);
    }

    #[test]
    fn one_unmap_frees_all_in_its_range_but_what_is_retained() {
        let memory = VirtualMemory::default();
        for (handle, charge) in [(1, FIRST), (2, SECOND)] {
            memory.create(handle, charge);
            memory.map(900 + 100 * handle, 100, handle);
            memory.end(memory.take_handle(handle));
        }
        memory.retain(2, 1150);
        assert_eq!(memory.end(memory.take_mappings(1000, 200)), [FIRST]);
        assert_eq!(memory.end(memory.take_handle(2)), [SECOND]);
    }

    #[test]
    fn a_failed_release_changes_nothing() {
        let memory = VirtualMemory::default();
        memory.create(7, FIRST);
        memory.put_back(memory.take_handle(7));
        assert_eq!(memory.end(memory.take_handle(7)), [FIRST]);
    }
}
