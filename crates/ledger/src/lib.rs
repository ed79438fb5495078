//! Which blocks are live, and CUDA's rules for when each stops being so. No loader, driver or file is involved.
//!
//! CUDA may hand an address or handle to another thread the moment it is freed. So everything is *taken* out of the
//! ledger before the real call, and put back if that call fails.

#![forbid(unsafe_code)]

mod blocks;
mod contexts;
mod segments;
mod sleep;
pub mod space;
mod touches;
mod use_log;
mod virtual_memory;

pub use blocks::{Block, Blocks, Family, Misuse};
pub use contexts::{Contexts, Owner};
pub use segments::Segments;
pub use sleep::{Sleeper, Sleepers, Vacancies, overlap};
pub use touches::{Touch, Touches};
pub use use_log::{Use, UseLog};
pub use virtual_memory::{Hold, VirtualMemory};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A concurrent map with a fast hash.
pub type Map<K, V> = dashmap::DashMap<K, V, foldhash::fast::FixedState>;

/// Bytes that count against a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The site, by whatever number the caller gave it.
    pub site: u32,
    /// The low 32 bits of the clock at which it was allocated.
    pub born: u32,
    /// The block's size.
    pub bytes: u64,
}

impl Charge {
    /// Charges `bytes` to `site`.
    pub const fn new(site: u32, bytes: u64) -> Self {
        Self { site, born: 0, bytes }
    }

    /// When it was allocated, given the time now. A block older than 2^32 allocations seems younger.
    #[inline]
    pub fn birth(self, now: u64) -> u64 {
        now.saturating_sub((now as u32).wrapping_sub(self.born).into())
    }
}

/// Locks `mutex`. A poisoned one is used as it is: after a panic the recording stops anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
