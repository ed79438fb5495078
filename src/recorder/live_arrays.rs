//! Frameworks' live arrays, by address.

use foldhash::fast::FixedState;
use gpuleak_ledger::Charge;
use gpuleak_recording::write::retry;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::collections::hash_map::{Entry, HashMap};

type Table = HashMap<u64, Charge, FixedState>;

/// A framework's allocator has a lock of its own, so few threads come at once. One table then stays in the processor's
/// caches where shards would not, and a lock that is given back with a plain store does not wait for those caches.
#[derive(Default)]
pub struct LiveArrays(SpinMutex<Table>);

impl LiveArrays {
    #[inline(always)]
    fn table(&self) -> SpinMutexGuard<'_, Table> {
        self.0.try_lock().unwrap_or_else(|| self.wait_for_table())
    }

    #[cold]
    fn wait_for_table(&self) -> SpinMutexGuard<'_, Table> {
        retry(|| if self.0.is_locked() { None } else { self.0.try_lock() })
    }

    /// Returns any array that was at the address, whose free must have gone unseen.
    #[inline(always)]
    pub fn insert(&self, address: u64, charge: Charge) -> Option<Charge> {
        // Unlike `insert`, this is inlined.
        match self.table().entry(address) {
            Entry::Occupied(mut stale) => Some(stale.insert(charge)),
            Entry::Vacant(place) => {
                place.insert(charge);
                None
            }
        }
    }

    #[inline(always)]
    pub fn take(&self, address: u64) -> Option<Charge> {
        self.table().remove(&address)
    }

    /// In no order.
    pub fn all(&self) -> Vec<(u64, Charge)> {
        self.table().iter().map(|(&address, &charge)| (address, charge)).collect()
    }
}
