//! The rules, on recordings of generated programs.

#![allow(clippy::unwrap_used)]

use gpuleak_linux::host;
use gpuleak_recording::notes::{HostMemory, Note, Process};
use gpuleak_recording::read::Recording;
use gpuleak_recording::write::{Release, Writer};
use gpuleak_recording::{Layer, Memory, RecordId, SiteKind, SiteOrigin};
use gpuleak_report::diagnosis::diagnose;
use gpuleak_report::model::{self, Verdict};
use gpuleak_report::symbols::Symbolizer;
use gpuleak_report::views::summary;
use proptest::prelude::{ProptestConfig, any};
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, prop_assert_eq, proptest};
use std::collections::{HashMap, VecDeque};

const WORK_LINE: u32 = 1;
const LINE: u32 = 50;

/// A program whose lines allocate and free.
struct Program {
    folder: tempfile::TempDir,
    writer: Writer,
    sites: HashMap<u32, RecordId>,
    /// What `LINE` holds, oldest first.
    held: VecDeque<u64>,
    random: u64,
}

impl Program {
    fn new(seed: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = Process { pid: 1, host: host::name(), folder: "/project".into(), ..Process::default() };
        let writer = Writer::create(&folder.path().join("a.gpuleak"), process).unwrap();
        Self { folder, writer, sites: HashMap::new(), held: VecDeque::new(), random: seed }
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 24) % limit
    }

    fn site(&mut self, line: u32) -> RecordId {
        let writer = &self.writer;
        *self.sites.entry(line).or_insert_with(|| {
            let frame = writer.add_python_frame(writer.add_text(b"train.py"), writer.add_text(b"main"), line);
            let origin = SiteOrigin { python: writer.add_python_stack(&[frame]), ..SiteOrigin::default() };
            writer.add_site(SiteKind::new(Layer::PyTorch, Memory::Device, Some(0)), origin)
        })
    }

    /// A site of a library's own blocks, one for each `inner_line`, reached from `LINE`.
    fn workspace(&self, inner_line: u32) -> RecordId {
        let frame = |file: &[u8], line| {
            self.writer.add_python_frame(self.writer.add_text(file), self.writer.add_text(b"main"), line)
        };
        let frames = [frame(b"/site-packages/torch/a.py", inner_line), frame(b"train.py", LINE)];
        let origin = SiteOrigin { python: self.writer.add_python_stack(&frames), ..SiteOrigin::default() };
        let kind = SiteKind { workspace: true, ..SiteKind::new(Layer::Cuda, Memory::Device, Some(0)) };
        self.writer.add_site(kind, origin)
    }

    /// Allocates and frees around `inner`.
    fn temporary(&mut self, line: u32, bytes: u64, inner: impl FnOnce(&mut Self)) {
        let site = self.site(line);
        self.writer.allocated(site, bytes);
        inner(self);
        self.writer.released(site, bytes, Release::Freed);
    }

    /// One step of the main loop.
    fn work(&mut self, allocations: u32) {
        (0..allocations).for_each(|index| self.temporary(WORK_LINE + index % 8, 1 << 20, |_| {}));
    }

    fn keep(&mut self, bytes: u64) {
        let site = self.site(LINE);
        self.writer.allocated(site, bytes);
        self.held.push_back(bytes);
    }

    fn drop_at(&mut self, index: usize) {
        let (site, bytes) = (self.site(LINE), self.held.remove(index).unwrap());
        self.writer.released(site, bytes, Release::Freed);
    }

    fn drop_all(&mut self) {
        (0..self.held.len()).for_each(|_| self.drop_at(0));
    }

    fn report(self) -> model::Process {
        let path = self.folder.path().join("a.gpuleak");
        drop(self.writer);
        diagnose(&Recording::open(&path).unwrap(), &path, &mut Symbolizer::default(), &[])
    }

    fn leaking_lines(self) -> Vec<u32> {
        self.report()
            .findings
            .iter()
            .filter(|finding| finding.kind == Verdict::Leak)
            .filter_map(|finding| finding.place.line)
            .collect()
    }
}

proptest! {
    // The rules are statistical at their edges, so the seed is fixed to keep a rare draw from failing an unrelated change.
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_steady_or_periodic_leak_is_found_whatever_its_size(
        leaks in 12u32..200, period in 1u32..12, work in 1u32..20, size_bits in 0u32..34, main_returns in any::<bool>(),
    ) {
        let mut program = Program::new(0);
        for _ in 0..leaks {
            program.keep(1 << size_bits);
            (0..period).for_each(|_| program.work(work));
        }
        if main_returns {
            program.drop_all();
        }
        let findings = program.report().findings;
        prop_assert_eq!(findings.len(), 1);
        prop_assert_eq!((findings[0].place.line, findings[0].amount.bytes), (Some(LINE), u64::from(leaks) << size_bits));
    }

    #[test]
    fn large_temporaries_do_not_hide_a_tiny_leak_on_their_line(steps in 40u32..600, work in 0u32..20, size_bits in 12u32..33) {
        let mut program = Program::new(0);
        for _ in 0..steps {
            program.temporary(LINE, 1 << size_bits, |program| program.keep(512));
            program.work(work);
        }
        prop_assert_eq!(program.leaking_lines(), [LINE]);
    }

    #[test]
    fn a_leak_on_a_random_share_of_steps_is_found(seed in any::<u64>(), steps in 1500u32..3000, one_in in 2u64..12) {
        let mut program = Program::new(seed);
        for _ in 0..steps {
            program.work(2);
            let bytes = 1000 + program.below(9000);
            if program.below(one_in) == 0 { program.keep(bytes) } else { program.temporary(LINE, bytes, |_| {}) }
        }
        prop_assert_eq!(program.leaking_lines(), [LINE]);
    }

    #[test]
    fn a_leak_that_starts_late_is_found(steps in 2000u32..6000, last_percent in 1u32..60, was_in_use in any::<bool>()) {
        let mut program = Program::new(0);
        for step in 0..steps {
            program.work(2);
            if step >= steps - steps * last_percent / 100 {
                program.keep(4096);
            } else if was_in_use {
                program.temporary(LINE, 4096, |_| {});
            }
        }
        prop_assert_eq!(program.leaking_lines(), [LINE]);
    }

    #[test]
    fn a_cache_that_has_filled_is_healthy(
        seed in any::<u64>(), steps in 100usize..2000, full_at_percent in 1usize..85, evicts_at_random in any::<bool>(), sizes_vary in any::<bool>(),
    ) {
        let mut program = Program::new(seed);
        for _ in 0..steps {
            program.work(3);
            let bytes = 4096 + if sizes_vary { program.below(4096) } else { 0 };
            program.keep(bytes);
            if program.held.len() > steps * full_at_percent / 100 {
                let victim = if evicts_at_random { program.below(program.held.len() as u64) } else { 0 };
                program.drop_at(victim as usize);
            }
        }
        prop_assert_eq!(program.leaking_lines(), [0u32; 0]);
    }

    #[test]
    fn a_pile_that_is_dropped_every_epoch_is_healthy(epochs in 1u32..40, steps in 5u32..200, last_percent in 0u32..=100, work in 0u32..6) {
        let mut program = Program::new(0);
        for length in (0..epochs).map(|_| steps).chain([steps * last_percent / 100]) {
            program.drop_all();
            for _ in 0..length {
                program.work(work);
                program.keep(4096);
            }
        }
        // With no step in the last epoch, one epoch is a pile that `main()` drops.
        prop_assert!(program.leaking_lines().is_empty() || epochs == 1 && steps * last_percent / 100 == 0);
    }

    #[test]
    fn batches_of_random_length_are_healthy(seed in any::<u64>(), steps in 10u32..2000, work in 0u32..10) {
        let mut program = Program::new(seed);
        program.keep(1);
        for _ in 0..steps {
            let bytes = 1 + program.below(1 << 24);
            program.keep(bytes);
            program.drop_at(0);
            program.work(work);
        }
        prop_assert_eq!(program.leaking_lines(), [0u32; 0]);
    }

    #[test]
    fn collecting_results_after_the_main_loop_is_healthy(steps in 500u32..2000, percent in 1u32..12) {
        let mut program = Program::new(0);
        (0..steps).for_each(|_| program.work(2));
        for _ in 0..steps * percent / 100 {
            program.temporary(LINE + 1, 4096, |program| program.keep(4096));
        }
        prop_assert_eq!(program.leaking_lines(), [0u32; 0]);
    }
}

#[test]
fn a_killed_process_is_told_whether_the_host_was_full() {
    for (used_bytes, phrase) in [(990, "Host memory was at its limit"), (400, "Host memory was not at its limit")] {
        let program = Program::new(0);
        program.writer.add_note(&Note::HostMemory(HostMemory { elapsed_ms: 5, used_bytes, limit_bytes: 1000 }));
        assert!(summary::render(&program.report(), None).contains(phrase));
    }
}

#[test]
fn a_library_that_starts_up_is_told_from_handles_that_pile_up() {
    for (is_one_call, launches_between, expected) in [(true, 0, vec![]), (false, 0, vec![LINE]), (true, 5, vec![LINE])]
    {
        let program = Program::new(0);
        let sites = [1, 2, 3].map(|line| program.workspace(line));
        if is_one_call {
            program.writer.allocated(program.workspace(4), 1 << 10);
        }
        for &site in sites.iter().cycle().take(200) {
            program.writer.allocated(site, 2 << 20);
            program.writer.add_launches(launches_between);
        }
        assert_eq!(program.leaking_lines(), expected, "{is_one_call} {launches_between}");
    }
}
