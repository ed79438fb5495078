//! How often the rules miss a leak or raise a false alarm, on seeded histories with no other evidence.
//! `docs/diagnosis.md` has the figures, which `cargo test --test rates -- --nocapture` prints.

mod common;

use common::{LINE, Program};

const SEEDS: u64 = 200;
const MIB: u64 = 1 << 20;

/// A program's name, and the most seeds that may go wrong for it.
type Shape = (&'static str, u64, fn(&mut Program));

fn size(program: &mut Program) -> u64 {
    (1 + program.below(32)) * MIB
}

/// Requests of which about `leaks` forget their output.
fn serve(program: &mut Program, leaks: u64) {
    for _ in 0..2000 {
        program.work(1);
        let bytes = size(program);
        if program.below(2000) < leaks { program.keep(bytes) } else { program.temporary(LINE, bytes, |_| {}) }
    }
}

/// A cache of 400 entries. It forgets to evict in one step of `leak_period`, if there is one.
fn evict_oldest(program: &mut Program, leak_period: Option<u64>) {
    for step in 0..4000 {
        program.work(3);
        let bytes = (1 + program.below(64)) * MIB;
        program.keep(bytes);
        if step >= 400 && leak_period.is_none_or(|period| step % period != 0) {
            program.drop_at(0);
        }
        // Two threads that happen to be in the same call set a late record for the line's number of blocks.
        if step == 3900 {
            program.temporary(LINE, MIB, |program| program.temporary(LINE, MIB, |_| {}));
        }
    }
}

const LEAKS: [Shape; 6] = [
    ("from a full cache, in one step of ten", 4, |program| evict_oldest(program, Some(10))),
    ("at random, 12 times on average", 4, |program| serve(program, 12)),
    ("at random, 30 times on average", 2, |program| serve(program, 30)),
    ("in bursts", 2, |program| {
        for _ in 0..4 + program.below(12) {
            (0..50 + program.below(200)).for_each(|_| program.work(2));
            for _ in 0..5 + program.below(40) {
                let bytes = size(program);
                program.temporary(LINE + 1, MIB, |program| program.keep(bytes));
            }
        }
        (0..program.below(100)).for_each(|_| program.work(2));
    }),
    ("in an early phase", 2, |program| {
        for _ in 0..30 + program.below(300) {
            program.work(3);
            program.keep(4 * MIB);
        }
        (0..program.below(5000)).for_each(|_| program.temporary(LINE + 1, MIB, |_| {}));
    }),
    ("by appending to one array", 2, |program| {
        program.keep(MIB);
        for _ in 0..40 + program.below(500) {
            program.work(3);
            let bytes = program.held[0] + size(program);
            program.keep(bytes);
            program.drop_at(0);
        }
    }),
];

const HEALTHY: [Shape; 5] = [
    ("a full cache that threads share", 2, |program| evict_oldest(program, None)),
    ("a cache that has filled", 2, |program| {
        let entries = 5 + program.below(300);
        for _ in 0..entries * (2 + program.below(6)) {
            program.work(2);
            let bytes = size(program);
            program.keep(bytes);
            if program.held.len() as u64 > entries {
                let victim = program.below(entries);
                program.drop_at(victim as usize);
            }
        }
    }),
    ("a memo of random keys", 2, |program| {
        let keys = 20 + program.below(300);
        let mut seen = std::collections::HashSet::new();
        for _ in 0..keys * (4 + program.below(12)) {
            program.work(2);
            if seen.insert(program.below(keys)) {
                program.keep(MIB);
            }
        }
    }),
    ("a queue of random length", 2, |program| {
        for _ in 0..500 + program.below(2000) {
            program.work(1);
            match program.below(100) < 40 || program.held.is_empty() {
                true => program.keep(MIB),
                false => program.drop_at(0),
            }
        }
    }),
    ("epochs of varying length", 2, |program| {
        for _ in 0..2 + program.below(20) {
            program.drop_all();
            for _ in 0..80 + program.below(30) {
                program.work(2);
                program.keep(MIB);
            }
        }
    }),
];

fn check(shapes: &[Shape], leaks: bool) {
    let wrong_seeds = |&(name, most, run): &Shape| {
        let is_wrong = |&seed: &u64| {
            let mut program = Program::new(seed);
            run(&mut program);
            (program.leaking_lines() == [LINE]) != leaks
        };
        let wrong = (0..SEEDS).filter(is_wrong).count() as u64;
        println!("{name}: {wrong} of {SEEDS} wrong");
        (name, wrong, most)
    };
    let too_many: Vec<_> = shapes.iter().map(wrong_seeds).filter(|(_, wrong, most)| wrong > most).collect();
    assert_eq!(too_many, []);
}

#[test]
fn misses() {
    check(&LEAKS, true);
}

#[test]
fn false_alarms() {
    check(&HEALTHY, false);
}
