//! From a hash to a small number, such as from a stack to its site, in one load and without a lock.

use std::sync::atomic::{AtomicU64, Ordering};

const WAYS: usize = 4;
/// The first entries go in a table of this size, which stays in the processor's caches. Most programs need no more.
const NEAR_SETS: usize = 1024;
const VALUE_BITS: u32 = 25;
const VALUE_MASK: u64 = (1 << VALUE_BITS) - 1;

/// A cache of fixed size, so a program that makes new code for ever cannot make it grow.
///
/// An entry keeps the upper 39 bits of its hash and is placed by the lower ones, so two keys are confused only if
/// some 50 bits agree.
pub struct Memo {
    near: Box<[Set; NEAR_SETS]>,
    far: Box<[AtomicU64]>,
}

/// Never lies across two cache lines.
#[derive(Default)]
#[repr(align(32))]
struct Set([AtomicU64; WAYS]);

/// Without a branch for each entry: taking out the hash leaves a small number only of the one that has it.
#[inline(always)]
fn find_in(set: &[AtomicU64], hash: u64) -> Option<u32> {
    let least = set.iter().map(|entry| entry.load(Ordering::Acquire) ^ (hash & !VALUE_MASK)).fold(u64::MAX, u64::min);
    (1..=VALUE_MASK).contains(&least).then_some(least as u32)
}

impl Memo {
    /// A cache with room for at least `1 << entry_bits` entries.
    pub fn new(entry_bits: u32) -> Self {
        // Filled in place, since the thread may have little stack.
        let near: Box<[Set]> = (0..NEAR_SETS).map(|_| Set::default()).collect();
        let Ok(near) = near.try_into() else { unreachable!("it has that length") };
        Self { near, far: (0..1usize << entry_bits).map(|_| AtomicU64::new(0)).collect() }
    }

    #[inline(always)]
    fn near_set(&self, hash: u64) -> &[AtomicU64] {
        &self.near[hash as usize % NEAR_SETS].0
    }

    fn far_set(&self, hash: u64) -> &[AtomicU64] {
        &self.far[(hash as usize).wrapping_mul(WAYS) & (self.far.len() - 1)..][..WAYS]
    }

    /// The value stored under `hash`, if it is still there.
    #[inline(always)]
    pub fn get(&self, hash: u64) -> Option<u32> {
        find_in(self.near_set(hash), hash).or_else(|| self.get_far(hash))
    }

    #[cold]
    fn get_far(&self, hash: u64) -> Option<u32> {
        find_in(self.far_set(hash), hash)
    }

    /// Forgets every entry.
    pub fn clear(&self) {
        let entries = self.near.iter().flat_map(|set| &set.0).chain(&self.far);
        entries.for_each(|entry| entry.store(0, Ordering::Release));
    }

    /// Stores `value`, unless it is 0 or needs more than 25 bits.
    pub fn insert(&self, hash: u64, value: u32) {
        if (1..=VALUE_MASK).contains(&value.into()) {
            let (near, far) = (self.near_set(hash), self.far_set(hash));
            let empty = near.iter().chain(far).find(|entry| entry.load(Ordering::Relaxed) == 0);
            let entry = empty.unwrap_or(&far[(hash >> VALUE_BITS) as usize % WAYS]);
            entry.store(hash & !VALUE_MASK | u64::from(value), Ordering::Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn an_overfull_cache_forgets_but_never_lies() {
        let cache = Memo::new(6);
        let hash = |value: u32| u64::from(value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for value in 1..10_000 {
            cache.insert(hash(value), value);
            assert_eq!(cache.get(hash(value)), Some(value));
        }
        assert!((1..20_000).all(|value| cache.get(hash(value)).is_none_or(|found| found == value)));
    }
}
