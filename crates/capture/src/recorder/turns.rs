//! Which threads made the latest launches. By the time a walk comes after an error, they may have finished their jobs.

use foldhash::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const TURNS: usize = 64;
/// The fewest changes of thread that count as concurrent work. Threads that do whole jobs in a row have fewer.
const LEAST_CHANGES: usize = TURNS / 4;

/// A turn is one batch of launches. Threads may overwrite each other's turns, which only thins the sample.
pub struct Turns {
    next: AtomicUsize,
    threads: [AtomicUsize; TURNS],
}

impl Default for Turns {
    fn default() -> Self {
        Self { next: AtomicUsize::new(0), threads: [const { AtomicUsize::new(0) }; _] }
    }
}

impl Turns {
    /// Notes a batch of launches. `thread` is any number but 0 that tells the thread from the others.
    #[inline]
    pub fn take(&self, thread: usize) {
        let next = self.next.load(Relaxed);
        self.threads[next % TURNS].store(thread, Relaxed);
        self.next.store(next.wrapping_add(1), Relaxed);
    }

    /// How many threads have lately been launching by turns, if several have.
    pub fn threads_at_work(&self) -> Option<u64> {
        let threads: Vec<_> = self.threads.iter().map(|it| it.load(Relaxed)).filter(|&it| it != 0).collect();
        let changes = threads.windows(2).filter(|pair| pair[0] != pair[1]).count();
        (changes >= LEAST_CHANGES).then(|| HashSet::from_iter(threads).len() as u64)
    }
}

#[cfg(test)]
mod tests {
    fn at_work(thread_of: fn(usize) -> usize) -> Option<u64> {
        let turns = super::Turns::default();
        (0..1000).for_each(|turn| turns.take(1 + thread_of(turn)));
        turns.threads_at_work()
    }

    #[test]
    fn jobs_at_once_are_told_from_jobs_in_a_row() {
        assert_eq!(at_work(|turn| turn / 2 % 5), Some(5));
        assert_eq!(at_work(|turn| turn / 10 % 5), None);
        assert_eq!(at_work(|turn| if turn < 900 { turn % 5 } else { 0 }), None);
    }
}
