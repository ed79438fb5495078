//! Threads that allocate at the same time. Shared counters would have them take turns at a few cache lines, so once
//! they collide each gets a lane: it advances the clock in batches, keeps slack in the gauges, and has its own share of
//! a busy site. Until then none of this costs anything, and the clock is exact.

use crate::layout::LANES;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// This many collisions within so many allocations make a crowd.
const COLLISIONS: u64 = 16;
const WITHIN_ALLOCATIONS: u64 = 1 << 14;

#[derive(Default)]
pub(super) struct Crowd {
    has_formed: AtomicBool,
    window: AtomicU64,
    collisions: AtomicU64,
}

impl Crowd {
    #[inline]
    pub fn has_formed(&self) -> bool {
        self.has_formed.load(Relaxed)
    }

    #[cold]
    pub fn note_collision(&self, clock: u64) {
        if self.window.swap(clock / WITHIN_ALLOCATIONS, Relaxed) != clock / WITHIN_ALLOCATIONS {
            self.collisions.store(0, Relaxed);
        }
        if self.collisions.fetch_add(1, Relaxed) >= COLLISIONS {
            self.has_formed.store(true, Relaxed);
        }
    }
}

/// A thread's place in the crowd. It has no destructor, so it can be used while the thread ends.
pub(super) struct Lane {
    number: Cell<Option<usize>>,
    /// Allocations that the clock has not been told of.
    pub untold: Cell<u64>,
}

thread_local! {
    pub(super) static LANE: Lane = const { Lane { number: Cell::new(None), untold: Cell::new(0) } };
}

/// The calling thread's lane. With more threads than lanes, some have the same.
#[inline]
pub(super) fn lane() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    LANE.with(|lane| {
        let number = lane.number.get().unwrap_or_else(|| THREADS.fetch_add(1, Relaxed) % LANES);
        lane.number.set(Some(number));
        number
    })
}
