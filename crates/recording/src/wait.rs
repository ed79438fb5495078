//! Short waits for another thread or process.

/// Waits while `is_busy`, for about `timeout_ms` at most. Safe in a signal handler, and no cancellation point.
pub fn wait_while(timeout_ms: u32, is_busy: impl Fn() -> bool) {
    (0..timeout_ms).take_while(|_| is_busy()).for_each(|_| pause_briefly());
}

/// Sleeps for a millisecond. Safe in a signal handler, and no cancellation point.
pub fn pause_briefly() {
    let time = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    // SAFETY: the time is valid, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &time, 0) };
}
