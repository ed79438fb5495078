//! From a hash to a small number, such as from a stack to its site, in one load and without a lock.

use gpuleak_linux::hint::rarely;
use std::sync::atomic::{AtomicU64, Ordering};

const WAYS: usize = 4;
const VALUE_BITS: u32 = 25;
const VALUE_MASK: u64 = (1 << VALUE_BITS) - 1;

/// A cache of fixed size, so a program that makes new code for ever cannot make it grow.
///
/// An entry keeps the upper 39 bits of its hash and is placed by the lower ones, so at the usual size two keys are
/// confused only if 52 bits agree.
pub struct Memo<const SETS: usize = 8192>([Set; SETS]);

/// The alignment keeps a set within one cache line.
#[repr(align(32))]
struct Set([AtomicU64; WAYS]);

impl<const SETS: usize> Default for Box<Memo<SETS>> {
    fn default() -> Self {
        let mut memo = Self::new_uninit();
        // SAFETY: all zeros is an empty cache.
        unsafe {
            memo.as_mut_ptr().write_bytes(0, 1);
            memo.assume_init()
        }
    }
}

impl<const SETS: usize> Memo<SETS> {
    /// For a static. The value is too large for a small thread's stack.
    pub const fn new() -> Self {
        Self([const { Set([const { AtomicU64::new(0) }; _]) }; _])
    }

    #[inline(always)]
    fn set_of(&self, hash: u64) -> &[AtomicU64; WAYS] {
        &self.0[hash as usize % SETS].0
    }

    /// The value stored under `hash`, if it is still there.
    #[inline(always)]
    pub fn get(&self, hash: u64) -> Option<u32> {
        // XOR with the hash leaves a small number, the value, only in the entry that has this hash.
        let without_hash = |entry: &AtomicU64| entry.load(Ordering::Acquire) ^ (hash & !VALUE_MASK);
        let least = self.set_of(hash).iter().map(without_hash).fold(u64::MAX, u64::min);
        if rarely(least == 0 || least > VALUE_MASK) { None } else { Some(least as u32) }
    }

    /// Like [`Self::get`], but on a miss stores and returns what `find` gives.
    #[inline(always)]
    pub fn get_or_find(&self, hash: u64, find: impl FnOnce() -> Option<u32>) -> Option<u32> {
        match self.get(hash) {
            None => find().inspect(|&value| self.insert(hash, value)),
            found => found,
        }
    }

    pub fn clear(&self) {
        self.0.iter().flat_map(|set| &set.0).for_each(|entry| entry.store(0, Ordering::Release));
    }

    /// Stores `value`, unless it is 0 or needs more than 25 bits.
    pub fn insert(&self, hash: u64, value: u32) {
        if (1..=VALUE_MASK).contains(&value.into()) {
            let set = self.set_of(hash);
            let empty = set.iter().find(|entry| entry.load(Ordering::Relaxed) == 0);
            let entry = empty.unwrap_or(&set[(hash >> VALUE_BITS) as usize % WAYS]);
            entry.store(hash & !VALUE_MASK | u64::from(value), Ordering::Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn an_overfull_cache_forgets_but_never_lies() {
        let cache = Box::<Memo>::default();
        let hash = |value: u32| u64::from(value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for value in 1..100_000 {
            cache.insert(hash(value), value);
            assert_eq!(cache.get(hash(value)), Some(value));
        }
        assert!((1..200_000).all(|value| cache.get(hash(value)).is_none_or(|found| found == value)));
    }
}
