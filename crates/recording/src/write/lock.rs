//! The lock that threads hold while they count. It makes the clock exact, and lets counters change by plain stores.
//!
//! Counting that scales with threads would gain nothing, since the driver itself is slower from eight threads than from one.

use gpuleak_linux::hint::rarely;
use gpuleak_linux::wait::back_off;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// About ten seconds of tries, to outlast a stalled disk. A signal handler may keep the holder from ever unlocking.
const MOST_TRIES: u32 = if cfg!(test) { 1000 } else { 150_000 };

/// The lock has its cache lines to itself, or taking it would evict what every thread reads.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Lock {
    is_taken: AtomicBool,
    is_abandoned: AtomicBool,
}

/// Unlocks when dropped.
pub(super) struct Guard<'a>(&'a Lock);

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.is_taken.store(false, Release);
    }
}

impl Lock {
    #[inline]
    fn try_take(&self) -> Option<Guard<'_>> {
        (!rarely(self.is_taken.swap(true, Acquire))).then(|| Guard(self))
    }

    /// `None` if the holder has not come back in time. Once that has happened, nobody waits for it again.
    #[inline]
    pub fn take(&self) -> Option<Guard<'_>> {
        self.try_take().or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> Option<Guard<'_>> {
        let guard = (0..MOST_TRIES).take_while(|_| !self.is_abandoned.load(Relaxed)).find_map(|tries| {
            back_off(tries);
            if self.is_taken.load(Relaxed) { None } else { self.try_take() }
        });
        self.is_abandoned.store(guard.is_none(), Relaxed);
        guard
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_holder_that_never_returns_holds_nobody_up_for_good() {
        let lock = super::Lock::default();
        assert!(lock.take().is_some());
        std::mem::forget(lock.take());
        assert!(lock.take().is_none());
    }
}
