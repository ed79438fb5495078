//! The walk's time limit, in this thread's processor time, so that a busy machine does not change the result.

use std::time::Duration;

/// Leaves time to store the result within 0.2 s.
pub const TIME_LIMIT: Duration = Duration::from_millis(160);
/// The clock is read once for this many objects.
pub const STEPS_PER_CHECK: usize = 256;

#[derive(Clone, Copy)]
pub struct Deadline {
    end: Duration,
    limit: Duration,
}

fn thread_time() -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to `time`.
    (unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) } == 0)
        .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { end: thread_time().unwrap_or_default() + limit, limit }
    }

    /// Searching stops early enough to leave time for naming what it found.
    pub fn for_searching(self) -> Self {
        Self { end: self.end.saturating_sub(self.limit / 5), ..self }
    }

    /// Whether steps that cannot be cut short must be left out. A copy pauses nobody, and has time for them.
    pub fn is_tight(self) -> bool {
        self.limit <= TIME_LIMIT
    }

    pub fn has_passed(self) -> bool {
        thread_time().is_none_or(|now| now > self.end)
    }
}
