//! Lending page-locked host memory, which kernels reach over the bus, in place of the card's.
//!
//! Managed memory would be simpler, but asking for more of it than a card has can hang the card.

use super::Fit;
use crate::driver;
use crate::recorder::Recorder;
use crate::sys::host_memory::Sampler;
use crate::sys::thread;
use foldhash::HashMap;
use gpuleak_ledger::lock;

/// A pool must leave this much of the card free: kernels are loaded at their first launch, and no loan can serve that.
const RESERVE_BYTES: u64 = 512 << 20;
/// A larger request that fits on the card is not served by a loan just to keep the reserve free.
const MOST_BYTES_FOR_RESERVE: u64 = 8 * RESERVE_BYTES;

/// What the program was given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Loan {
    Block(u64),
    Handle(u64),
}

#[derive(Default)]
pub struct Lender {
    host: Option<Sampler>,
    /// What the host had to spare before the first loan. A control group is not charged for every kind of loan.
    first_spare_bytes: Option<u64>,
    /// The open loans, with their devices and sizes.
    loans: HashMap<Loan, (u8, u64)>,
}

/// Whether the host can lend `bytes` and still keep a fifth of what it had spare at first.
fn may_lend(bytes: u64, lent_bytes: u64, first_spare_bytes: u64, spare_bytes: u64) -> bool {
    bytes.saturating_add(first_spare_bytes / 5) <= spare_bytes.min(first_spare_bytes.saturating_sub(lent_bytes))
}

fn keeps_limit() -> bool {
    super::request().is_some_and(|request| request.keeps_limit)
}

impl Fit {
    /// Notes what the current device has room for, and returns its free memory.
    pub fn measure_room(&self, recorder: &Recorder) -> Option<u64> {
        let device = driver::current_device()?;
        let free_bytes = driver::free_bytes(device)?;
        let lent_bytes = recorder.lent_bytes.get(&device).map_or(0, |bytes| *bytes);
        let bytes = (free_bytes + recorder.writer.cuda_bytes(device)).saturating_sub(lent_bytes);
        self.change_room(device, |room| (room.bytes, room.free_bytes) = (Some(bytes), free_bytes));
        Some(free_bytes)
    }

    /// Whether a pool's request should be lent although the card might grant it.
    pub fn would_crowd_the_card(&self, recorder: &Recorder, bytes: u64) -> bool {
        let free_bytes = self.measure_room(recorder);
        !keeps_limit()
            && bytes <= MOST_BYTES_FOR_RESERVE
            && free_bytes.is_some_and(|free_bytes| free_bytes < bytes + RESERVE_BYTES)
    }

    /// Whether a pool should be refused once, so that it empties its cache. With loans it would otherwise never run short.
    pub fn is_hoarding(&self, recorder: &Recorder) -> bool {
        let has_much_cached = |device| recorder.writer.cuda_bytes(device) / 3 * 2 > recorder.writer.peak_bytes(device);
        !thread::current().segment_refused.get() && driver::current_device().is_some_and(has_much_cached)
    }

    /// Has `take` borrow `bytes` from the host for the current device, if the host can spare them.
    pub fn lend(&self, recorder: &Recorder, bytes: u64, take: impl FnOnce() -> Option<Loan>) -> Option<Loan> {
        let device = driver::current_device().filter(|_| !keeps_limit())?;
        let is_affordable = {
            let Lender { host, first_spare_bytes, loans } = &mut *lock(&self.lender);
            let spare_bytes =
                host.get_or_insert_with(Sampler::new).sample().map_or(0, |(used, all)| all.saturating_sub(used));
            let lent_bytes = loans.values().map(|&(_, bytes)| bytes).sum();
            may_lend(bytes, lent_bytes, *first_spare_bytes.get_or_insert(spare_bytes), spare_bytes)
        };
        let Some(loan) = is_affordable.then(take).flatten() else {
            lock(&self.state).0.was_short = true;
            return None;
        };
        lock(&self.lender).loans.insert(loan, (device, bytes));
        let lent_bytes = *recorder.lent_bytes.entry(device).and_modify(|lent| *lent += bytes).or_insert(bytes);
        self.change_room(device, |room| room.most_lent_bytes = room.most_lent_bytes.max(lent_bytes));
        Some(loan)
    }

    /// Ends a loan, and says whether there was one.
    pub fn take_back(&self, recorder: &Recorder, loan: Loan) -> bool {
        let taken = lock(&self.lender).loans.remove(&loan);
        taken.map(|(device, bytes)| recorder.lent_bytes.entry(device).and_modify(|lent| *lent -= bytes)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::may_lend;

    #[test]
    fn a_fifth_stays_with_the_host_whether_or_not_loans_show_in_its_figures() {
        assert!(may_lend(80, 0, 100, 100) && !may_lend(81, 0, 100, 100));
        assert!(may_lend(30, 50, 100, 100) && !may_lend(31, 50, 100, 100));
        assert!(may_lend(10, 0, 100, 30) && !may_lend(11, 0, 100, 30));
    }
}
