//! When launches' arguments are read. That costs a launch-bound step about 2%, and teaches little once a job is steady.
//!
//! So all launches are watched for a while after a new site, kernel or high-water mark of a site.
//! After that, one window in sixteen is.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// In launches. The period is a prime, so that the windows move through a step of any length.
const WATCHED_AFTER_CHANGE: u64 = 8192;
const WINDOW: u64 = 512;
const PERIOD: u64 = 8191;

#[derive(Default)]
pub struct Windows {
    is_resting: AtomicBool,
    /// The count of launches at the last new site, kernel or high-water mark.
    changed_at: AtomicU64,
    /// The clock from which all launches have been watched.
    since: AtomicU64,
    unwatched: AtomicU64,
}

impl Windows {
    #[inline(always)]
    pub fn is_watching(&self) -> bool {
        !self.is_resting.load(Relaxed)
    }

    pub fn watched_since(&self) -> u64 {
        self.since.load(Relaxed)
    }

    /// How many of `launches` were watched. Uses are dated by this, so unwatched launches make nothing look idle.
    #[inline]
    pub fn watched_of(&self, launches: u64) -> u64 {
        launches.saturating_sub(self.unwatched.load(Relaxed))
    }

    /// Notes `count` more launches, which make `launches` in all.
    #[inline]
    pub fn launched(&self, count: u64, launches: u64, clock: u64) {
        if !self.is_watching() {
            self.unwatched.store(self.unwatched.load(Relaxed) + count, Relaxed);
        }
        self.advance(launches, clock);
    }

    pub fn note_change(&self, launches: u64, clock: u64) {
        self.changed_at.store(launches, Relaxed);
        self.advance(launches, clock);
    }

    #[inline]
    fn advance(&self, launches: u64, clock: u64) {
        let quiet = launches.saturating_sub(self.changed_at.load(Relaxed));
        let should_rest = quiet >= WATCHED_AFTER_CHANGE && (quiet - WATCHED_AFTER_CHANGE) % PERIOD < PERIOD - WINDOW;
        if should_rest == self.is_watching() {
            self.since.store(clock, Relaxed);
            self.is_resting.store(should_rest, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Windows;

    #[test]
    fn a_steady_job_is_watched_for_a_sixteenth_and_a_change_ends_a_rest() {
        let windows = Windows::default();
        let watched = |launches: std::ops::Range<u64>| {
            launches.inspect(|&now| windows.launched(1, now, now)).filter(|_| windows.is_watching()).count()
        };
        assert_eq!(watched(0..8192), 8192);
        assert_eq!(watched(8192..8192 + 10 * 8191 + 5), 10 * 512);
        assert_eq!(windows.watched_of(8192 + 10 * 8191 + 5), 8193 + 10 * 512);
        windows.note_change(100_000, 7);
        assert_eq!((windows.is_watching(), windows.watched_since()), (true, 7));
        assert_eq!(watched(100_000..110_000), 8192);
    }
}
