//! The rules, on a line at which threads collide and free each other's blocks.

#![allow(clippy::unwrap_used)]

use gpuleak_recording::notes::Process;
use gpuleak_recording::read::Recording;
use gpuleak_recording::write::{Release, Writer};
use gpuleak_recording::{Layer, Memory, SiteKind, SiteOrigin};
use gpuleak_report::diagnosis::diagnose;
use gpuleak_report::model::Verdict;
use gpuleak_report::symbols::Symbolizer;
use proptest::prelude::{ProptestConfig, Rng, Strategy, any};
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, prop_assert_eq, proptest};

/// Threads that replace the blocks of one cache.
#[derive(Clone, Copy, Debug)]
struct Crowd {
    threads: usize,
    rounds: u64,
    cached_blocks: usize,
    /// The most rounds that a thread does in one turn: few on many cores, thousands on one.
    longest_turn: u64,
    sizes: u64,
    /// What becomes of the blocks held after the work.
    ending: Option<Release>,
}

fn crowds() -> impl Strategy<Value = Crowd> {
    (2..=16usize, 2000..12_000u64, 4..9u32, 0..14u32, any::<(bool, bool)>()).prop_map(
        |(threads, rounds, cache_bits, turn_bits, (sizes_vary, frees_at_the_end))| Crowd {
            threads,
            rounds,
            cached_blocks: 1 << cache_bits,
            longest_turn: 1 << turn_bits,
            sizes: if sizes_vary { 8 } else { 1 },
            ending: frees_at_the_end.then_some(Release::Freed),
        },
    )
}

impl Crowd {
    /// Loses the block of one round in `loses_every`. Returns the blocks held after the work, and those called a leak.
    fn run(self, loses_every: u64, mut random: impl Rng) -> (u64, Option<u64>) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.gpuleak");
        let writer = Writer::create(&path, Process { pid: 1, ..Process::default() }).unwrap();
        let frame = writer.add_python_frame(writer.add_text(b"serve.py"), writer.add_text(b"work"), 1);
        let origin = SiteOrigin { python: writer.add_python_stack(&[frame]), ..SiteOrigin::default() };
        let site = writer.add_site(SiteKind::new(Layer::PyTorch, Memory::Device, Some(0)), origin);
        let free = |(counter, bytes)| writer.released(counter, bytes, Release::Freed);
        let mut below = |limit: u64| random.next_u64() % limit;

        let (mut cache, mut held) = (vec![None; self.cached_blocks], Vec::new());
        let mut waiting: Vec<_> = (0..self.threads).map(|lane| (lane, 1..=self.rounds)).collect();
        while !waiting.is_empty() {
            let index = below(waiting.len() as u64) as usize;
            let (lane, rounds) = &mut waiting[index];
            writer.play_lane(*lane, site);
            for round in rounds.take(1 + below(self.longest_turn) as usize) {
                let bytes = (1 + below(self.sizes)) << 16;
                let block = (writer.allocated(site, bytes).counter, bytes);
                if round % loses_every == 0 {
                    held.push(block);
                } else {
                    cache[below(self.cached_blocks as u64) as usize].replace(block).map(free);
                }
            }
            waiting.retain(|(_, rounds)| !rounds.is_empty());
        }
        held.extend(cache.into_iter().flatten());
        if let Some(why) = self.ending {
            held.iter().for_each(|&(counter, bytes)| writer.released(counter, bytes, why));
        }
        drop(writer);
        let report = diagnose(&Recording::open(&path).unwrap(), &path, &mut Symbolizer::default(), &[]);
        let leak = report.findings.iter().find(|finding| finding.kind == Verdict::Leak);
        (held.len() as u64, leak.map(|leak| leak.amount.blocks))
    }
}

fn randomness() -> impl Strategy<Value = impl Rng + std::fmt::Debug> {
    any::<()>().prop_perturb(|(), random| random)
}

proptest! {
    // The rules are statistical at their edges, so the seed is fixed to keep a rare draw from failing an unrelated change.
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_shared_cache_is_no_leak_however_the_threads_take_turns(crowd in crowds(), random in randomness()) {
        prop_assert_eq!(crowd.run(u64::MAX, random).1, None);
    }

    #[test]
    fn a_leak_beside_it_is_found_and_not_overstated(crowd in crowds(), random in randomness()) {
        let lost_blocks = 8 * crowd.cached_blocks as u64;
        let (held, blamed) = crowd.run((crowd.threads as u64 * crowd.rounds / lost_blocks).clamp(2, 50), random);
        prop_assert!(blamed.is_some_and(|blamed| (held * 8 / 10..=held + held / 50).contains(&blamed)), "{blamed:?} of {held}");
    }

    #[test]
    fn a_large_leak_is_found_after_its_context_is_destroyed(crowd in crowds(), random in randomness()) {
        let (held, blamed) = Crowd { cached_blocks: 16, ending: Some(Release::Teardown), ..crowd }.run(2, random);
        prop_assert_eq!(blamed, Some(held));
    }
}
