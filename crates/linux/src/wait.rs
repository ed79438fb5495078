//! Short waits for another thread or process.

/// Waits while `is_busy`, for about `timeout_ms` at most. Safe in a signal handler, and no cancellation point.
pub fn wait_while(timeout_ms: u32, is_busy: impl Fn() -> bool) {
    (0..timeout_ms).take_while(|_| is_busy()).for_each(|_| pause_briefly());
}

/// Sleeps for a millisecond. Safe in a signal handler, and no cancellation point.
pub fn pause_briefly() {
    sleep_ns(1_000_000);
}

/// Pauses after `tries` attempts at a spin lock. It ends up sleeping, as this thread may have preempted the holder.
pub fn back_off(tries: u32) {
    const SPINS_BEFORE_SLEEP: u32 = 200;
    if tries < SPINS_BEFORE_SLEEP { std::hint::spin_loop() } else { sleep_ns(20_000) }
}

fn sleep_ns(tv_nsec: i64) {
    // SAFETY: the time is valid, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &libc::timespec { tv_sec: 0, tv_nsec }, 0) };
}
