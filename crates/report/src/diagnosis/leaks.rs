//! Which piles are leaks, which are let through, and one finding for each cause.

use super::cutoff::Cutoff;
use super::exemptions::{Exemption, Exemptions};
use super::growth::Growth;
use super::holders::Joint;
use super::pile::{CERTAIN_STEPS, Pile};
use super::remedies::leak::{self, Cause};
use super::{NamedRecording, NamedSite, by_line, sum_by_line, wrappers};
use crate::grouped;
use crate::model::{Finding, HolderBytes, Observation, ObservationKind, Verdict};
use crate::words::{count, held_by, size};
use gpuleak_recording::{Amount, RecordId};
use std::cmp::Reverse;
use std::collections::HashSet;

const LISTED_HOLDERS: usize = 8;

/// One cause of growth.
pub struct Leak<'a> {
    pub finding: Finding,
    pub sites: Vec<NamedSite<'a>>,
    pub is_certain: bool,
    /// It grew through a loop that was still running.
    pub is_ongoing: bool,
}

/// All that grew.
#[derive(Default)]
pub struct Judged<'a> {
    pub leaks: Vec<Leak<'a>>,
    pub observations: Vec<Observation>,
}

/// The pace of the later half of a growth.
pub fn bytes_per_second(run: &NamedRecording, growth: &Growth) -> Option<f64> {
    let over = |from: u64, bytes: u64| {
        let ms = run.ms_at(growth.last_rise)?.checked_sub(run.ms_at(from)?).filter(|&ms| ms > 0)?;
        Some(bytes as f64 * 1000.0 / ms as f64)
    };
    over(growth.at_quarter(2), growth.certain_bytes / 2).or_else(|| over(growth.since, growth.certain_bytes))
}

/// Each site's own pile, and then that of the line's other sites together.
fn piles<'a>(
    run: &NamedRecording<'a>,
    exemptions: &Exemptions,
    cutoff: &Cutoff,
    line: Vec<NamedSite<'a>>,
) -> Vec<Pile<'a>> {
    let pile_of = |sites: &[NamedSite<'a>]| Pile::of(run, &exemptions.loops, cutoff, sites);
    let (mut piles, mut rest) = (Vec::new(), Vec::new());
    for named in line {
        match pile_of(&[named]) {
            Some(pile) => piles.push(pile),
            None => rest.push(named),
        }
    }
    piles.extend((rest.len() > 1).then(|| pile_of(&rest)).flatten());
    piles
}

/// Building a model or a data set and then working with it is not growth, and small passing things are not worth a word.
fn is_worth_telling(run: &NamedRecording, piles: &[&Pile], exemption: Exemption) -> bool {
    let bytes = piles.iter().map(|pile| pile.held.amount).sum::<Amount>().bytes;
    let (is_sizeable, is_over) =
        (run.is_sizeable(piles[0].sites[0].site.kind, bytes), piles.iter().all(|it| it.has_stopped));
    match exemption {
        Exemption::Model | Exemption::OnePass | Exemption::SetUp => is_sizeable && !is_over,
        Exemption::Read if is_over && piles.iter().all(|pile| !pile.has_work_between) => false,
        Exemption::Bounded { .. } | Exemption::Read | Exemption::KeyValueCache => is_sizeable || !is_over,
        Exemption::LevelledOff | Exemption::Released | Exemption::LastPass | Exemption::Slight => is_sizeable,
    }
}

fn observation(run: &NamedRecording, alike: Vec<(Pile, Exemption)>) -> Option<Observation> {
    let piles: Vec<_> = alike.iter().map(|(pile, _)| pile).collect();
    let full = |(_, exemption): &(Pile, Exemption)| {
        if let Exemption::Bounded { full_bytes } = *exemption { Some(full_bytes) } else { None }
    };
    let full_bytes = alike.iter().filter_map(full).reduce(u64::saturating_add);
    let exemption = full_bytes.map_or(alike[0].1, |full_bytes| Exemption::Bounded { full_bytes });
    let amount: Amount = piles.iter().map(|pile| pile.amount()).sum();
    let holders = held_by(&piles.iter().max_by_key(|pile| pile.held.amount.bytes)?.holders.paths());
    let text = format!(
        "Grew to {} in {}{holders}. No leak: {}.",
        size(amount.bytes),
        count(amount.blocks, "block"),
        exemption.reason()
    );
    let place = piles[0].sites[0].located.place.clone();
    is_worth_telling(run, &piles, exemption).then_some(Observation {
        kind: ObservationKind::Growth,
        place,
        bytes: amount.bytes,
        text,
    })
}

fn evidence(cause: &Cause, amount: Amount) -> String {
    let sites = cause.piles.iter().flat_map(|pile| &pile.sites);
    let steady =
        Joint::all(cause.piles.iter().flat_map(|pile| &pile.holders.steady).flat_map(|joint| joint.0.iter().copied()));
    let kept = amount + steady.iter().map(Joint::amount).sum();
    let freed = match sites.map(|named| named.site.allocated).sum::<Amount>().less(kept).blocks {
        _ if cause.main().is_regrown => format!("made anew and larger {} times or more", cause.main().steps),
        0 => "none freed".into(),
        freed => format!("{freed} others freed"),
    };
    let mut text = format!("{}, {}, {freed}", count(amount.blocks, "block"), size(amount.bytes));
    if cause.main().held.released_at.is_some() {
        text += " until the end of the work";
    }
    if cause.main().is_unread() {
        text += "; nothing reads them";
    }
    if let Some(joint) = steady.first() {
        text += &format!("; besides them, {} has {} and is not growing", joint.main().path, size(joint.amount().bytes));
    }
    if cause.main().holders.is_unheld {
        text += "; no Python variable holds them";
    }
    text
}

fn leak<'a>(run: &NamedRecording<'a>, cutoff: &Cutoff, mut piles: Vec<Pile<'a>>) -> Option<Leak<'a>> {
    let parts = piles.iter().flat_map(|pile| {
        let share = pile.amount().bytes as f64 / pile.held.then.bytes.max(1) as f64;
        pile.sites
            .iter()
            .map(move |named| (*named, (cutoff.held_at(run, named, pile.held.until).bytes as f64 * share) as u64))
    });
    let parts: Vec<_> = parts.collect();
    let mut lines = sum_by_line(run, parts.iter().copied());
    let place = lines.first().map_or_else(|| piles[0].sites[0].located.place.clone(), |line| line.place.clone());
    let &(largest, _) = parts.iter().filter(|(named, _)| named.located.place == place).max_by_key(|part| part.1)?;
    piles.sort_by_key(|pile| (pile.sites[0].located.place != place, Reverse(pile.amount().bytes)));

    let (amount, sites) = (piles.iter().map(Pile::amount).sum(), parts.iter().map(|part| part.0).collect::<Vec<_>>());
    let cause = Cause::new(run, &piles, largest, amount);
    let mut finding = largest.finding(Verdict::Leak, amount, evidence(&cause, amount), leak::remedies(&cause));
    let all = piles.iter().flat_map(|pile| pile.holders.main.iter().chain(&pile.holders.steady));
    let describe = |it: Joint| HolderBytes {
        path: it.main().path.clone(),
        amount: it.amount(),
        gained_blocks: it.gained_blocks(),
    };
    finding.holders =
        Joint::all(all.flat_map(|it| it.0.iter().copied())).into_iter().take(LISTED_HOLDERS).map(describe).collect();
    finding.held_by = cause.main().holders.paths();
    finding.other_lines = lines.split_off(lines.len().min(1));
    finding.bytes_per_second = piles
        .iter()
        .filter(|it| !it.has_stopped)
        .filter_map(|it| bytes_per_second(run, &it.growth))
        .reduce(|a, b| a + b);
    wrappers::blame_caller(run, &sites, &mut finding);
    finding.stored_at =
        cause.line_to_edit().filter(|it| (&it.file, it.line) != (&finding.place.file, finding.place.line));
    // Only a read could still have shown that the pile is wanted, and none can come before it stops growing.
    let has_evidence = |pile: &Pile| {
        run.recording.sees_uses_since(pile.held.until)
            || run.recording.has_writer && run.recording.end.is_none() && !pile.has_stopped
    };
    let is_certain = piles.iter().any(|pile| pile.steps >= CERTAIN_STEPS && has_evidence(pile));
    Some(Leak { finding, sites, is_certain, is_ongoing: piles.iter().any(|it| it.has_work_between && !it.has_stopped) })
}

/// Judges every pile at `cutoff`, but those of the sites in `explained`. The largest leak comes first.
pub fn find<'a>(run: &'a NamedRecording, cutoff: &Cutoff, explained: &HashSet<RecordId>) -> Judged<'a> {
    let exemptions = Exemptions::new(run, cutoff);
    let is_candidate =
        |it: &NamedSite| it.site.kind.is_in_use() && cutoff.at_most(it).blocks > 0 && !explained.contains(&it.site.id);
    let lines = by_line(run.sites().filter(is_candidate)).into_iter();
    let alike = lines.flat_map(|line| grouped(line.into_iter(), |named| named.purpose));
    let (mut leaking, mut let_through) = (Vec::<Pile>::new(), Vec::new());
    for pile in alike.flat_map(|sites| piles(run, &exemptions, cutoff, sites)) {
        match exemptions.of(&pile) {
            Some(exemption) => let_through.push((pile, exemption)),
            None => leaking.push(pile),
        }
    }
    // One stack may stop feeding a container while others go on.
    let growing: HashSet<_> = leaking.iter().filter_map(|pile| pile.holders.paths().into_iter().next()).collect();
    let is_part_of_a_leak = |(pile, why): &mut (Pile, Exemption)| {
        matches!(why, Exemption::LevelledOff | Exemption::Slight)
            && pile.holders.paths().first().is_some_and(|path| growing.contains(path))
    };
    leaking.extend(let_through.extract_if(.., is_part_of_a_leak).map(|(pile, _)| pile));
    let reasons = grouped(let_through.into_iter(), |(pile, why)| {
        (pile.sites[0].located.place.clone(), std::mem::discriminant(why))
    });
    let mut leaks: Vec<_> = by_cause(run, leaking).into_iter().filter_map(|piles| leak(run, cutoff, piles)).collect();
    leaks.sort_by_key(|leak| Reverse(leak.finding.amount.bytes));
    Judged { leaks, observations: reasons.into_iter().filter_map(|alike| observation(run, alike)).collect() }
}

/// Piles have one cause if one container holds them. One without a known holder goes with the others of its line.
fn by_cause<'a>(run: &NamedRecording, piles: Vec<Pile<'a>>) -> Vec<Vec<Pile<'a>>> {
    let own_key = |pile: &Pile| {
        let container =
            pile.holders.paths().first().map(|path| path.split("[*]").next().unwrap_or_default().to_owned());
        container.or_else(|| leak::unseen_holder(run, pile).map(|(call, _)| call.to_owned()))
    };
    let of_lines: std::collections::HashMap<_, _> =
        piles.iter().filter_map(|pile| Some((pile.sites[0].located.place.clone(), own_key(pile)?))).collect();
    grouped(piles.into_iter(), |pile| {
        let NamedSite { site, located, .. } = pile.sites[0];
        let key = own_key(pile).or_else(|| of_lines.get(&located.place).cloned());
        (key.ok_or_else(|| located.place.clone()), site.kind.layer, site.kind.memory, site.kind.device)
    })
}
