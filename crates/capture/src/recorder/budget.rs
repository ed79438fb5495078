//! Keeping optional work to a share of the run.

use gpuleak_recording::write::Writer;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// Allows `FIRST_MS` at the start, and then `PER_MILLE` thousandths of the time that passes.
#[derive(Default)]
pub struct Budget<const FIRST_MS: u64, const PER_MILLE: u64> {
    spent_us: AtomicU64,
}

impl<const FIRST_MS: u64, const PER_MILLE: u64> Budget<FIRST_MS, PER_MILLE> {
    pub fn is_left(&self, writer: &Writer) -> bool {
        self.spent_us.load(Relaxed) < FIRST_MS * 1000 + writer.elapsed_ms() * PER_MILLE
    }

    /// Counts the time since `began`.
    pub fn charge(&self, began: Instant) {
        self.spent_us.fetch_add(began.elapsed().as_micros() as u64, Relaxed);
    }

    /// Does `work` if there is time left for it.
    pub fn spend<R>(&self, writer: &Writer, work: impl FnOnce() -> R) -> Option<R> {
        let began = Instant::now();
        self.is_left(writer).then(work).inspect(|_| self.charge(began))
    }
}
