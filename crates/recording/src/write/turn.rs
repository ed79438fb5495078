//! The lock that threads take in turn until they are a crowd. Its holder changes the clock, a site and its gauges with
//! plain loads and stores, which saves a locked instruction for each.

use crate::Uncancellable;
use crate::hint::rarely;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

const SPINS_BEFORE_SLEEP: u32 = 200;
const SLEEP: Duration = Duration::from_micros(20);
/// About a second's worth. A signal handler may keep the holder from ever coming back.
const MOST_TRIES: u32 = 15_000;

#[derive(Default)]
pub(super) struct Turns {
    is_taken: AtomicBool,
}

/// Given back when dropped.
pub(super) struct Turn<'a>(&'a Turns);

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.is_taken.store(false, Release);
    }
}

impl Turns {
    #[inline]
    pub fn try_take(&self) -> Option<Turn<'_>> {
        (!rarely(self.is_taken.swap(true, Acquire))).then(|| Turn(self))
    }

    /// Waits for a turn, while that `is_needed` and for a bounded time.
    pub fn wait(&self, is_needed: impl Fn() -> bool) -> Option<Turn<'_>> {
        (0..MOST_TRIES).take_while(|_| is_needed()).find_map(|tries| {
            back_off(tries);
            if self.is_taken.load(Relaxed) { None } else { self.try_take() }
        })
    }
}

/// Tries for a lock until `attempt` gets it. No cancellation point.
pub fn retry<T>(attempt: impl Fn() -> Option<T>) -> T {
    let mut tries = 0u32;
    loop {
        if let Some(taken) = attempt() {
            return taken;
        }
        back_off(tries);
        tries = tries.saturating_add(1);
    }
}

/// The pause after so many tries for a lock. Its holder may have lost its core, also to this very thread.
fn back_off(tries: u32) {
    if tries < SPINS_BEFORE_SLEEP {
        std::hint::spin_loop();
    } else {
        let _uncancellable = Uncancellable::new();
        std::thread::sleep(SLEEP);
    }
}
