//! Frameworks' live arrays, by address, and the addresses that launches and copies have used. One lock serves both.

use foldhash::fast::FixedState;
use gpuleak_ledger::{Charge, Sleeper, Sleepers, UseLog, overlap};
use gpuleak_linux::wait::back_off;
use gpuleak_recording::write::Free;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

/// The log of uses. Each free comes with the clock of its block's allocation.
pub type Log = UseLog<(Free, u64)>;

/// The fields' order is fixed, so that `awake` shares a cache line with the lock.
#[derive(Default)]
#[repr(C)]
struct Table {
    awake: HashMap<u64, Charge, FixedState>,
    sleepers: Sleepers,
    log: Log,
}

/// A framework's allocator has a lock of its own, so few threads come at once. One table then stays in the processor's
/// caches where shards would not, and a lock that is given back with a plain store does not wait for those caches.
#[derive(Default)]
#[repr(align(128))]
pub struct LiveArrays(SpinMutex<Table>);

impl LiveArrays {
    #[inline(always)]
    fn table(&self) -> SpinMutexGuard<'_, Table> {
        self.0.try_lock().unwrap_or_else(|| self.wait_for_table())
    }

    #[cold]
    fn wait_for_table(&self) -> SpinMutexGuard<'_, Table> {
        let mut tries = 0u32;
        loop {
            if let Some(table) = (!self.0.is_locked()).then(|| self.0.try_lock()).flatten() {
                return table;
            }
            back_off(tries);
            tries = tries.saturating_add(1);
        }
    }

    /// Returns any array that was at the address, whose free must have gone unseen.
    #[inline(always)]
    pub fn insert(&self, address: u64, charge: Charge) -> Option<Charge> {
        // Unlike `HashMap::insert`, `entry` is inlined.
        match self.table().awake.entry(address) {
            Entry::Occupied(mut stale) => Some(stale.insert(charge)),
            Entry::Vacant(place) => {
                place.insert(charge);
                None
            }
        }
    }

    /// Adds an array unless one is there. `charge` runs outside the lock; its result is returned if another came first.
    pub fn insert_if_unknown(&self, address: u64, charge: impl FnOnce() -> Charge) -> Option<Charge> {
        let is_unknown = !self.table().awake.contains_key(&address);
        let charge = is_unknown.then(charge)?;
        (self.table().awake.entry(address).or_insert(charge).born != charge.born).then_some(charge)
    }

    /// Takes out an array, if it is `wanted`. `Err(Some)` is a sleeping array, and `Err(None)` means none was taken.
    #[inline(always)]
    pub fn take_if(&self, address: u64, wanted: impl Fn(Charge) -> bool) -> Result<Charge, Option<Sleeper>> {
        let Table { awake, sleepers, .. } = &mut *self.table();
        match awake.entry(address) {
            Entry::Occupied(array) => wanted(*array.get()).then(|| array.remove()).ok_or(None),
            Entry::Vacant(_) => Err(sleepers.take_if(address, wanted)),
        }
    }

    /// `work` runs under the lock.
    #[inline(always)]
    pub fn with_log<R>(&self, work: impl FnOnce(&mut Log) -> R) -> R {
        work(&mut self.table().log)
    }

    /// Like [`Self::with_log`], but does nothing if the lock is taken. Safe in a signal handler.
    pub fn with_log_if_free(&self, work: impl FnOnce(&mut Log)) {
        if let Some(mut table) = self.0.try_lock() {
            work(&mut table.log);
        }
    }

    /// Has the arrays in these sorted ranges fall asleep, if they are `wanted`. `lost` is told how many bytes each lost,
    /// under the lock, so that no free comes in between.
    pub fn put_to_sleep(
        &self,
        ranges: &[Range<u64>],
        wanted: impl Fn(Charge) -> bool,
        mut lost: impl FnMut(Charge, u64),
    ) {
        let Table { awake, sleepers, .. } = &mut *self.table();
        let is_unmapped = |array: Range<u64>| {
            let first = ranges.get(ranges.partition_point(|range| range.end <= array.start));
            first.is_some_and(|range| overlap(range, &array) > 0)
        };
        awake
            .extract_if(|&address, charge| is_unmapped(address..address + charge.bytes) && wanted(*charge))
            .for_each(|(address, charge)| sleepers.insert(address, charge));
        ranges.iter().for_each(|range| sleepers.unmap(range, &mut lost));
    }

    /// Wakes the arrays in a range. `regained` is told how many bytes each got back.
    pub fn wake(&self, range: &Range<u64>, regained: impl FnMut(Charge, u64)) {
        let Table { awake, sleepers, .. } = &mut *self.table();
        awake.extend(sleepers.map(range, regained));
    }

    pub fn sleepers(&self) -> Vec<Sleeper> {
        self.table().sleepers.iter().map(|(_, sleeper)| sleeper).collect()
    }

    /// How many are awake.
    pub fn count(&self) -> usize {
        self.table().awake.len()
    }

    /// Every live array, awake or asleep, in no order.
    pub fn all(&self) -> Vec<(u64, Charge)> {
        let table = self.table();
        let sleepers = table.sleepers.iter().map(|(address, sleeper)| (address, sleeper.charge));
        table.awake.iter().map(|(&address, &charge)| (address, charge)).chain(sleepers).collect()
    }
}
