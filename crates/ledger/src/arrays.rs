//! Frameworks' live arrays.

use crate::{Charge, lock};
use foldhash::fast::FixedState;
use std::collections::HashMap;
use std::sync::Mutex;

/// Arrays by address. A framework's allocator has a lock of its own, so few threads come at once, and one table stays
/// in the processor's caches where shards would not.
#[derive(Default)]
pub struct Arrays(Mutex<HashMap<u64, Charge, FixedState>>);

impl Arrays {
    /// Adds an array. Returns any that was at its address, whose free must have gone unseen.
    #[inline(always)]
    pub fn insert(&self, address: u64, charge: Charge) -> Option<Charge> {
        lock(&self.0).insert(address, charge)
    }

    /// Takes out the array at `address`.
    #[inline(always)]
    pub fn take(&self, address: u64) -> Option<Charge> {
        lock(&self.0).remove(&address)
    }

    /// Every live array, in no order.
    pub fn all(&self) -> Vec<(u64, Charge)> {
        lock(&self.0).iter().map(|(&address, &charge)| (address, charge)).collect()
    }
}
