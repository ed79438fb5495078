//! Threads that allocate at the same time. Shared counters would have them queue at a few cache lines, so once
//! they collide each gets a lane: it advances the clock in batches, keeps slack in the gauges, and has its own share of
//! a busy site. Until then they take turns, and the clock is exact.

use super::Writer;
use super::turn::{Turn, Turns};
use crate::hint::rarely;
use crate::layout::{LANES, RecordId};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// This many collisions within so many allocations make a crowd.
const COLLISIONS: u64 = 32;
const WITHIN_ALLOCATIONS: u64 = 1 << 11;

/// How a call counts. It is a constant wherever it is passed, so each way is compiled by itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Company {
    /// The thread has the turn.
    Alone,
    Crowd,
}

#[derive(Default)]
pub(super) struct Crowd {
    has_formed: AtomicBool,
    turns: Turns,
    window: AtomicU64,
    collisions: AtomicU64,
    /// The clock at the last teardown. The next allocation moves the clock on, whatever its batch.
    pub teardown_clock: AtomicU64,
}

impl Crowd {
    #[inline]
    pub fn has_formed(&self) -> bool {
        self.has_formed.load(Acquire)
    }

    /// Says whether there have been enough of them.
    fn count_collision(&self, clock: u64) -> bool {
        if self.window.swap(clock / WITHIN_ALLOCATIONS, Relaxed) != clock / WITHIN_ALLOCATIONS {
            self.collisions.store(0, Relaxed);
        }
        self.collisions.fetch_add(1, Relaxed) >= COLLISIONS
    }
}

/// A thread's place in the crowd. It has no destructor, so it can be used while the thread ends.
pub(super) struct Lane {
    number: Cell<Option<usize>>,
    /// Allocations that the clock has not been told of.
    pub untold: Cell<u64>,
}

thread_local! {
    pub(super) static LANE: Lane = const { Lane { number: Cell::new(None), untold: Cell::new(0) } };
}

/// The calling thread's lane. With more threads than lanes, some have the same.
#[inline]
pub(super) fn lane() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    LANE.with(|lane| {
        let number = lane.number.get().unwrap_or_else(|| THREADS.fetch_add(1, Relaxed) % LANES);
        lane.number.set(Some(number));
        number
    })
}

impl Writer {
    /// The turn to count alone. There is none once a crowd has formed.
    #[inline]
    pub(super) fn turn(&self) -> Option<Turn<'_>> {
        if rarely(self.crowd.has_formed()) {
            return None;
        }
        let turn = match self.crowd.turns.try_take() {
            Some(turn) => turn,
            None => self.turn_after_collision()?,
        };
        if rarely(self.crowd.has_formed()) { None } else { Some(turn) }
    }

    /// The crowd is formed during a turn, so that no call is still counting alone, unless that call is stuck.
    #[cold]
    fn turn_after_collision(&self) -> Option<Turn<'_>> {
        let turn = self.crowd.turns.wait(|| !self.crowd.has_formed());
        if turn.is_none() || self.crowd.count_collision(self.clock()) {
            self.crowd.has_formed.store(true, Release);
        }
        turn
    }

    /// For tests: goes on as the thread in `lane` of a crowd that has collided at `site`. Real threads collide only on
    /// an idle machine with several cores, and never twice in the same way.
    #[doc(hidden)]
    pub fn play_lane(&self, lane: usize, site: RecordId) {
        self.crowd.has_formed.store(true, Relaxed);
        self.split(site);
        LANE.with(|it| it.number.set(Some(lane % LANES)));
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use crate::notes::Process;
    use crate::read::Recording;
    use crate::write::{Release, Writer};
    use crate::{Layer, Memory, RecordId, SiteKind, SiteOrigin};
    use proptest::collection::vec;
    use proptest::prelude::{ProptestConfig, any};
    use proptest::{prop_assert, prop_assert_eq, proptest};
    use tempfile::TempDir;

    fn writer_with_sites() -> (TempDir, Writer, [RecordId; 2]) {
        let folder = tempfile::tempdir().unwrap();
        let writer =
            Writer::create(&folder.path().join("a.gpuleak"), Process { pid: std::process::id(), ..Process::default() })
                .unwrap();
        let origin = SiteOrigin { call: writer.add_text(b"call"), ..SiteOrigin::default() };
        let sites = [(); 2].map(|()| writer.add_site(SiteKind::new(Layer::Cuda, Memory::Device, Some(0)), origin));
        (folder, writer, sites)
    }

    #[test]
    fn a_turn_that_never_ends_holds_nobody_up_for_good() {
        let (_folder, writer, [site, _]) = writer_with_sites();
        writer.allocated(site, 1);
        std::mem::forget(writer.turn());
        writer.allocated(site, 2);
        assert!(writer.crowd.has_formed());
        assert_eq!((writer.cuda_bytes(0), writer.clock()), (3, 2));
    }

    #[test]
    fn a_teardown_takes_one_step_and_the_next_allocation_another() {
        let (_folder, writer, [site, _]) = writer_with_sites();
        writer.play_lane(0, site);
        let counters: Vec<_> = (0..10_000).map(|_| writer.allocated(site, 1).counter).collect();
        let before = writer.clock();
        counters.into_iter().for_each(|counter| writer.released(counter, 1, Release::Teardown));
        assert_eq!(writer.clock(), before + 1);
        writer.allocated(site, 1);
        assert!(writer.clock() > before + 1);
    }

    #[test]
    fn only_frequent_collisions_make_a_crowd() {
        let forms = |gap: u64| {
            let crowd = super::Crowd::default();
            (0..1000).any(|collision| crowd.count_collision(collision * gap))
        };
        assert_eq!([forms(10), forms(100)], [true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn lanes_keep_peaks_histories_and_teardowns_right(
            calls in vec((0..8usize, 0..2usize, 1..1000u64, proptest::option::weighted(0.5, any::<usize>())), 1..8000),
            allocates_after_teardown: bool,
        ) {
            let (_folder, writer, sites) = writer_with_sites();

            let (mut blocks, mut live, mut at_peak) = (Vec::new(), [0; 2], [0; 2]);
            for (lane, site, bytes, freed) in calls {
                writer.play_lane(lane, sites[0]);
                if let Some(index) = freed.and_then(|index| index.checked_rem(blocks.len())) {
                    let (site, counter, bytes): (usize, _, _) = blocks.swap_remove(index);
                    writer.released(counter, bytes, Release::Freed);
                    live[site] -= bytes;
                } else {
                    blocks.push((site, writer.allocated(sites[site], bytes).counter, bytes));
                    live[site] += bytes;
                }
                if live[0] + live[1] > at_peak[0] + at_peak[1] {
                    at_peak = live;
                }
                prop_assert_eq!(writer.cuda_bytes(0), live[0] + live[1]);
            }
            let recording = Recording::open(writer.path()).unwrap();
            let last = *recording.history(&recording.sites[0]).last().unwrap();
            prop_assert!((last.least..=last.greatest).contains(&live[0]));

            for (_, counter, bytes) in blocks {
                writer.released(counter, bytes, Release::Teardown);
            }
            if allocates_after_teardown {
                writer.released(writer.allocated(sites[0], 1).counter, 1, Release::Freed);
            }
            let recording = Recording::open(writer.path()).unwrap();
            prop_assert_eq!(recording.accounts[0].peak_bytes, at_peak[0] + at_peak[1]);
            for (index, site) in recording.sites.iter().enumerate() {
                prop_assert_eq!((site.torn_down.bytes, site.bytes_at_peak), (live[index], at_peak[index]));
                prop_assert_eq!(site.live.bytes, if allocates_after_teardown { 0 } else { live[index] });
            }
        }
    }
}
