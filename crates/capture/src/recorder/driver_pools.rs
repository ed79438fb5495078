//! What the driver keeps for stream-ordered and graph allocations.

use crate::driver::{self, Location};
use gpuleak_ledger::Map;
use gpuleak_recording::Memory;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub struct DriverPools {
    /// The pools from `cuMemPoolCreate`.
    pub created: Map<u64, Location>,
    are_used: AtomicBool,
}

impl DriverPools {
    pub fn note_use(&self) {
        self.are_used.store(true, Relaxed);
    }

    /// Whether the program has such allocations. Asking about the driver's pools would create them.
    #[inline]
    pub fn are_used(&self) -> bool {
        self.are_used.load(Relaxed)
    }

    /// What the driver's pools hold on `device`, live or not.
    pub fn bytes(&self, device: u8) -> u64 {
        if !self.are_used() {
            return 0;
        }
        let is_here = |location: &Location| location.device == Some(device) && location.memory == Memory::Device;
        let created: Vec<_> =
            self.created.iter().filter(|pool| is_here(pool.value())).map(|pool| *pool.key()).collect();
        let pools = created.into_iter().chain(driver::default_pool(device));
        pools.filter_map(driver::pool_bytes).chain(driver::graph_pool_bytes(device)).sum()
    }
}
