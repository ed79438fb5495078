//! Keeping optional work to a share of the run.

use gpuleak_recording::write::Writer;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub struct Budget {
    allowance_ms: u64,
    per_mille: u64,
    spent_us: AtomicU64,
}

impl Budget {
    /// Allows `allowance_ms` at the start, and then `per_mille` thousandths of the time that passes.
    pub const fn new(allowance_ms: u64, per_mille: u64) -> Self {
        Self { allowance_ms, per_mille, spent_us: AtomicU64::new(0) }
    }

    pub fn is_left(&self, writer: &Writer) -> bool {
        self.spent_us.load(Relaxed) < self.allowance_ms * 1000 + writer.elapsed_ms() * self.per_mille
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
