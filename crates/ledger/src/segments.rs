//! Where pools' segments lie, so that an array can be placed in one.

use crate::Charge;
use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

/// Segments by address.
#[derive(Default)]
pub struct Segments(RwLock<BTreeMap<u64, Charge>>);

impl Segments {
    /// Adds a segment, or one mapping of a segment that grows by mapping.
    pub fn insert(&self, address: u64, charge: Charge) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(address, charge);
    }

    /// Takes out the segments that start in a range, sorted by address.
    pub fn remove(&self, address: u64, bytes: u64) -> Vec<(u64, Charge)> {
        let mut segments = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let starts: Vec<_> = segments.range(address..address.saturating_add(bytes)).map(|(&start, _)| start).collect();
        starts.into_iter().filter_map(|start| segments.remove_entry(&start)).collect()
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.read().unwrap_or_else(PoisonError::into_inner).len()
    }

    /// Every segment, by address.
    pub fn all(&self) -> Vec<(u64, Charge)> {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .map(|(&address, &charge)| (address, charge))
            .collect()
    }

    /// The segment that holds `address`.
    pub fn around(&self, address: u64) -> Option<Charge> {
        let segments = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let (start, &charge) = segments.range(..=address).next_back()?;
        (address - start < charge.bytes).then_some(charge)
    }
}

#[cfg(test)]
mod tests {
    use super::{Charge, Segments};

    #[test]
    fn an_address_is_found_only_inside_a_live_segment() {
        let segments = Segments::default();
        for site in 1..=3 {
            segments.insert(u64::from(site) * 1000, Charge::new(site, 100));
        }
        segments.remove(1500, 1000);
        let sites = [999, 1099, 1100, 2000, 3000].map(|address| segments.around(address).map(|charge| charge.site));
        assert_eq!(sites, [None, Some(1), None, None, Some(3)]);
    }
}
