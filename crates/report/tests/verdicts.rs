//! For each row of the table of verdicts, growth that it excuses, and a twin that lacks its one fact and so is a leak.

mod common;

use common::{LINE, Program};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::{
    BlockUse, Bound, Holder, HolderKind, Holders, Note, Purge, SiteHolders, SiteUse, Trial, Trials, Uses,
};
use gpuleak_report::model::Verdict;

const MIB: u64 = 1 << 20;
const STEPS: u64 = 100;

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

/// Notes a snapshot of a pile from `pile_up`, with the last two reads of the block that was born at each clock.
fn look(program: &mut Program, reads: impl Fn(u64) -> [u64; 2]) {
    let (site, clock, bytes) = (program.site(LINE), program.writer.clock(), program.held.iter().sum());
    let blocks =
        (1..=STEPS).map(|step| step * 4).map(|birth| BlockUse::from([birth, reads(birth)[0], reads(birth)[1]]));
    let sum = SiteUse {
        site,
        clock,
        bytes,
        seen_bytes: bytes,
        blocks: blocks.collect(),
        last_clock: clock,
        ..SiteUse::default()
    };
    program.writer.see_uses_from(0);
    program.writer.add_note(&Note::Uses(Uses { clock, sites: vec![sum], ..Uses::default() }));
}

/// Notes a walk that found the whole pile under one holder.
fn walk(program: &mut Program, holder: Holder, is_collector_off: bool) {
    let (site, clock) = (program.site(LINE), program.writer.clock());
    let amount = Amount { bytes: program.held.iter().sum(), blocks: program.held.len() as u64 };
    let holders = vec![Holder { path: "kept[*]".into(), amount, ..holder }];
    let sites = vec![SiteHolders { site, clock, holders, ..SiteHolders::default() }];
    program.writer.add_note(&Note::Holders(Holders { sites, is_collector_off, ..Holders::default() }));
}

#[test]
fn what_is_born_within_one_step() {
    check(None, |program, is_one_step| {
        program.site_of(LINE, |kind| kind.in_module_call = Some(true));
        for _ in 0..STEPS {
            program.temporary(LINE, MIB, |program| program.keep(MIB));
            if !is_one_step {
                program.train();
            }
        }
    });
}

#[test]
fn a_container_with_a_bound() {
    check(Some("holds about 1000 MiB when full"), |program, has_a_bound| {
        pile_up(program, STEPS, MIB);
        let bound = has_a_bound.then_some(Bound { entries: STEPS, most_entries: 1000 });
        walk(program, Holder { bound, ..Holder::default() }, false);
    });
}

#[test]
fn garbage_that_the_collector_will_free() {
    check(Some("garbage"), |program, is_collector_on| {
        pile_up(program, STEPS, MIB);
        walk(program, Holder { kind: HolderKind::Cycle, ..Holder::default() }, !is_collector_on);
    });
}

#[test]
fn garbage_that_only_a_trial_has_found() {
    check(Some("garbage"), |program, is_freed| {
        pile_up(program, STEPS, MIB);
        let (site, clock) = (program.site(LINE), program.writer.clock());
        let sites = vec![SiteHolders { site, clock, unreached_blocks: STEPS, ..SiteHolders::default() }];
        // A graph that some variable has could be taken for the holder.
        let graphs = vec![("loss".into(), STEPS)];
        program.writer.add_note(&Note::Holders(Holders { sites, graphs, ..Holders::default() }));
        let freed = Vec::from_iter(is_freed.then_some((site, Amount { bytes: STEPS * MIB, blocks: STEPS })));
        let trials = vec![Trial { purge: Some(Purge::Garbage), freed, ..Trial::default() }];
        program.writer.add_note(&Note::Trials(Trials { clock, trials }));
    });
}

#[test]
fn a_buffer_that_has_grown_on_since_the_work_was_seen_to_read_it() {
    check(Some("the work keeps reading it"), |program, is_recent| {
        pile_up(program, STEPS, MIB);
        look(program, |birth| if birth < 200 { [390 - birth * 7 % 90, 290 - birth % 80] } else { [0, 0] });
        pile_up(program, if is_recent { STEPS / 4 } else { STEPS * 3 }, MIB);
        program.writer.add_launches(1);
    });
}

#[test]
fn a_buffer_that_the_work_keeps_reading() {
    check(Some("the work keeps reading it"), |program, is_read| {
        pile_up(program, STEPS, MIB);
        look(program, |birth| if is_read && birth < 200 { [390 - birth * 7 % 90, 290 - birth % 80] } else { [0, 0] });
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
    check(Some("was read once it was complete"), |program, is_read| {
        pile_up(program, STEPS, MIB);
        look(program, |_| [if is_read { 4 * STEPS } else { 0 }, 0]);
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
fn a_variable_with_only_the_latest_of_a_few_blocks_is_not_their_holder() {
    let mut program = Program::new(0);
    pile_up(&mut program, 7, 100 * MIB);
    let (site, clock) = (program.site(LINE), program.writer.clock());
    let latest = Holder { path: "latest".into(), amount: Amount { bytes: 100 * MIB, blocks: 1 }, ..Holder::default() };
    let answer = SiteHolders { site, clock, holders: vec![latest], unreached_blocks: 6, ..SiteHolders::default() };
    program.writer.add_note(&Note::Holders(Holders { sites: vec![answer], ..Holders::default() }));
    assert_eq!(program.report().findings[0].held_by, [""; 0]);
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
fn a_last_pass_after_the_training() {
    check(Some("a last pass"), |program, has_ended| {
        (0..2000).for_each(|_| program.train());
        for _ in 0..STEPS {
            if has_ended {
                program.temporary(LINE + 1, MIB, |_| {})
            } else {
                program.train()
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
