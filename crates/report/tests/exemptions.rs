//! For each exemption, a pile that it lets through, and a twin that lacks its one fact and so is a leak.

mod common;

use common::{LINE, Program};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::{Bound, Holder, Holders, Note, SiteHolders, SiteUse, Uses};
use gpuleak_report::model::Verdict;

const MIB: u64 = 1 << 20;
const STEPS: u64 = 100;
const BUILDING: (&str, &str) = ("/lib/site-packages/torch/nn/modules/linear.py", "__init__");
const CALLING: (&str, &str) = ("/lib/site-packages/torch/nn/modules/module.py", "_call_impl");
const CACHING: (&str, &str) = ("/lib/site-packages/transformers/cache_utils.py", "update");

/// `run` is told whether its program has the fact. A reason of `None` is for growth that is too small to be shown.
fn check(reason: Option<&str>, run: impl Fn(&mut Program, bool)) {
    let [with, without] = [true, false].map(|has_fact| {
        let mut program = Program::new(0);
        run(&mut program, has_fact);
        program.report()
    });
    let texts: Vec<_> = with.observations.iter().map(|it| it.text.as_str()).collect();
    assert_eq!((with.verdict, texts.len()), (Verdict::Healthy, reason.iter().count()), "{texts:?}");
    assert!(reason.is_none_or(|reason| texts[0].contains(reason)), "{texts:?}");
    assert_eq!(without.findings.first().map(|it| (it.kind, it.place.line)), Some((Verdict::Leak, Some(LINE))));
}

fn pile_up(program: &mut Program, steps: u64, bytes: u64) {
    for _ in 0..steps {
        program.work(3);
        program.keep(bytes);
    }
}

/// Notes a look at the pile, all of which was filled by kernels and so much of which was then read.
fn look(program: &mut Program, read_bytes: u64) {
    let (site, clock, bytes) = (program.site(LINE), program.writer.clock(), program.held.iter().sum());
    let sum = SiteUse { site, clock, bytes, seen_bytes: bytes, read_bytes, last_clock: clock, ..SiteUse::default() };
    program.writer.see_uses_from(0);
    program.writer.add_note(&Note::Uses(Uses { clock, sites: vec![sum], ..Uses::default() }));
}

#[test]
fn a_model_being_loaded() {
    check(Some("a model"), |program, is_a_model| {
        program.site_through(LINE, is_a_model.then_some(BUILDING).as_slice());
        (0..STEPS).for_each(|_| program.temporary(LINE, MIB, |program| program.keep(MIB)));
    });
}

#[test]
fn one_pass_with_no_more_blocks_than_the_model_has_layers_for() {
    check(Some("one pass"), |program, has_the_layers| {
        let weights = program.site_through(LINE + 1, &[BUILDING]);
        (0..if has_the_layers { STEPS } else { 4 }).for_each(|_| _ = program.writer.allocated(weights, 512));
        program.site_through(LINE, &[CALLING]);
        (0..STEPS).for_each(|_| program.temporary(LINE, MIB, |program| program.keep(MIB)));
    });
}

#[test]
fn a_key_value_cache() {
    check(Some("key-value cache"), |program, is_a_cache| {
        program.site_through(LINE, is_a_cache.then_some(CACHING).as_slice());
        program.keep(MIB);
        for tokens in 2..STEPS {
            program.work(3);
            program.keep(tokens * MIB);
            program.drop_at(0);
        }
    });
}

#[test]
fn a_container_with_a_bound() {
    check(Some("holds 1000 MiB when full"), |program, has_a_bound| {
        pile_up(program, STEPS, MIB);
        let holder = Holder {
            path: "recent[*]".into(),
            amount: Amount { bytes: STEPS * MIB, blocks: STEPS },
            bound: has_a_bound.then_some(Bound { entries: STEPS, most_entries: 1000 }),
            ..Holder::default()
        };
        let (site, clock) = (program.site(LINE), program.writer.clock());
        let sites = vec![SiteHolders { site, clock, holders: vec![holder], ..SiteHolders::default() }];
        program.writer.add_note(&Note::Holders(Holders { sites, ..Holders::default() }));
    });
}

#[test]
fn buffers_that_are_set_up_before_the_work() {
    check(None, |program, is_in_one_go| {
        for _ in 0..STEPS {
            program.work(if is_in_one_go { 0 } else { 3 });
            program.keep(MIB);
        }
        (0..1000).for_each(|_| program.temporary(LINE + 1, MIB, |_| {}));
    });
}

#[test]
fn results_that_are_read() {
    check(Some("was then read"), |program, is_read| {
        pile_up(program, STEPS, MIB);
        look(program, if is_read { STEPS * MIB } else { 0 });
    });
}

#[test]
fn a_cache_that_has_levelled_off() {
    check(Some("levelled off"), |program, is_in_the_same_loop| {
        pile_up(program, STEPS, MIB);
        for _ in 0..STEPS {
            if is_in_the_same_loop { program.work(3) } else { program.temporary(LINE + 1, MIB, |_| {}) }
        }
    });
}

#[test]
fn a_pile_that_is_released_while_the_program_goes_on() {
    check(Some("was released"), |program, is_released| {
        pile_up(program, STEPS, MIB);
        if is_released {
            program.drop_all();
        }
        (0..5 * STEPS).for_each(|_| program.temporary(LINE + 1, MIB, |_| {}));
    });
}

#[test]
fn a_last_pass_after_the_main_loop() {
    check(Some("a last pass"), |program, has_ended| {
        (0..2000).for_each(|_| program.work(2));
        for _ in 0..STEPS {
            if has_ended {
                program.temporary(LINE + 1, MIB, |_| {})
            } else {
                program.work(2)
            }
            program.keep(MIB);
        }
    });
}

#[test]
fn slight_growth_that_has_ended() {
    check(None, |program, is_slight| {
        pile_up(program, STEPS, if is_slight { 512 } else { MIB });
        (0..5 * STEPS).for_each(|_| program.temporary(LINE + 1, MIB, |_| {}));
    });
}
