//! The offers of memory that is held but not used: by dead objects, by a framework's cache, or by an idle owner.

use super::failure::{Failure, Part};
use super::{Cause, Offer};
use crate::accounting::idle;
use crate::diagnosis::advice::{self, idle::Idle};
use crate::diagnosis::finding_at;
use crate::diagnosis::thresholds::{LEAST_ROUNDS, Share};
use crate::grouped;
use crate::model::{Finding, Purpose, Remedy, RemedyKind, Routine, Verdict, is_users_cuda_call};
use crate::named::answers::{Joint, paths, variable_of};
use crate::named::{NamedSite, by_line, sum_by_line};
use crate::source::Liveness;
use crate::words::{count, size};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::{Container, HolderKind, Purge, Trial};
use std::cell::LazyCell;
use std::cmp::Reverse;

/// A finding about what these sites hold, on the line that has most of it.
fn finding(failure: &Failure, held: &[(NamedSite, Amount)], detail: &str, remedies: Vec<Remedy>) -> Option<Finding> {
    let mut lines = sum_by_line(failure.run, held.iter().map(|&(named, amount)| (named, amount.bytes)));
    let there = held.iter().filter(|(named, _)| Some(&named.located.place) == lines.first().map(|line| &line.place));
    let (largest, amount) = (there.max_by_key(|it| it.1.bytes)?.0, held.iter().map(|it| it.1).sum::<Amount>());
    let evidence = format!("{}, {}, {detail}", count(amount.blocks, "block"), size(amount.bytes));
    Some(Finding {
        other_lines: lines.split_off(1),
        sites: held.iter().map(|(named, _)| named.site.id).collect(),
        ..finding_at(largest, Verdict::OomRetained, amount, evidence, remedies)
    })
}

fn held_in<'a>(parts: &[Part<'a>]) -> Vec<(NamedSite<'a>, Amount)> {
    parts.iter().map(|&(named, holder)| (named, holder.amount)).collect()
}

fn freed_in<'a>(failure: &Failure<'a>, trial: &Trial) -> Vec<(NamedSite<'a>, Amount)> {
    trial.freed.iter().filter_map(|&(site, amount)| Some((failure.run.site(site)?, amount))).collect()
}

fn is_partial(trial: &Trial) -> bool {
    Share::Half.is_exceeded(trial.left.bytes, trial.held.bytes)
}

fn paths_of(parts: &[Part]) -> Vec<String> {
    paths(&Joint::all(parts.iter().map(|part| part.1)))
}

fn total(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.1.amount).sum::<Amount>().bytes
}

fn remedy(
    failure: &Failure,
    (kind, text): (RemedyKind, impl Into<String>),
    trial: Option<&Trial>,
    bytes: u64,
) -> Remedy {
    let shortfall_bytes = failure.shortfall_bytes();
    match trial {
        Some(trial) => Remedy::tried(kind, text, trial.frees().bytes, shortfall_bytes),
        None => Remedy::estimated(kind, text, bytes, shortfall_bytes),
    }
}

fn offer(failure: &Failure, mut findings: Vec<Finding>) -> Offer {
    let frees = |finding: &Finding| finding.remedies.iter().find_map(|remedy| remedy.saves_bytes).unwrap_or(0);
    let bytes = findings.iter().map(frees).fold(0, u64::saturating_add);
    findings.sort_by_key(|finding| Reverse(frees(finding)));
    findings.retain(|finding| frees(finding) >= Share::Hundredth.of(bytes));
    let is_certain = findings.first().is_some_and(|first| first.remedies.iter().any(|remedy| remedy.tried));
    findings.push(failure.innocent_request(Verdict::OomRetained));
    let needed_bytes = failure.shortfall_bytes().max(Share::Tenth.of(failure.described.in_use_bytes));
    Offer { bytes, needed_bytes, cause: Cause { findings, is_certain } }
}

/// Whether an owner has the frames of jobs that were at work side by side when memory first ran out. Their tracebacks
/// are a result of the errors.
fn has_concurrent_jobs(failure: &Failure, owner: &[Part]) -> bool {
    let first = failure.first;
    let began = Some(first.steps.began).filter(|&it| it > 0).unwrap_or(first.clock);
    let was_at_work =
        |&(_, it): &Part| it.path.contains("() -> ") && it.last_use_clock.max(Some(it.first_clock)) >= Some(began);
    first.threads_at_work.and(failure.event.threads_at_work).is_some() && owner.iter().any(was_at_work)
}

/// What only old tracebacks, uncollected cycles, a notebook's results and the frameworks' own caches hold.
pub fn dead(failure: &Failure) -> Option<Offer> {
    let purged = || failure.moment.trials.iter().filter(|trial| trial.released.is_empty());
    let of_kind = |parts: Vec<Part>| {
        let main = parts.iter().max_by_key(|part| part.1.amount.bytes)?.1;
        let trial = match main.kind {
            HolderKind::Cycle => purged().find(|trial| trial.purge == Some(Purge::Garbage)),
            _ => failure.moment.trial_of(main.owner()).filter(|trial| trial.released.len() == 1),
        };
        let trial = trial.filter(|trial| Share::Half.is_exceeded(trial.frees().bytes, total(&parts)));
        let remedies = vec![remedy(failure, advice::for_dead(main), trial, total(&parts))];
        Some(Finding { held_by: paths_of(&parts), ..finding(failure, &held_in(&parts), "no longer in use", remedies)? })
    };
    let owners = grouped(failure.holders().filter(|part| part.1.is_dead), |part| part.1.owner());
    let has_cycles = owners.iter().any(|parts| parts[0].1.kind == HolderKind::Cycle);
    let dead = owners.into_iter().filter(|parts| !has_concurrent_jobs(failure, parts)).flatten();
    let dead = grouped(dead, |part| part.1.kind);
    let of_purge = |trial: &Trial| {
        let held = freed_in(failure, trial);
        let purge = trial.purge.filter(|&purge| purge != Purge::Garbage || !has_cycles)?;
        finding(failure, &held, "held by no variable", vec![remedy(failure, advice::for_purge(purge)?, Some(trial), 0)])
    };
    // Several purges may free the same memory.
    let best_purge = purged().filter_map(of_purge).min_by_key(|finding| Reverse(finding.amount.bytes));
    Some(offer(failure, dead.into_iter().filter_map(of_kind).chain(best_purge).collect()))
}

/// The clocks that an owner's last use is held against.
struct Clocks {
    /// The step under way began.
    step: u64,
    /// The failing line began to run, this time.
    line: u64,
    /// If the failing loop has been through whole steps: the middle of its time, or of that of the model in use.
    middle: Option<u64>,
}

impl Clocks {
    fn of(failure: &Failure) -> Self {
        let (request, now, step) = (failure.request, failure.event.clock, failure.step_began());
        let (same, others): (Vec<_>, Vec<_>) = failure
            .run
            .sites()
            .filter(|it| it.site.kind.is_in_use())
            .partition(|it| it.located.place == request.located.place);
        let line =
            others.iter().map(|it| it.site.last_allocation_clock).filter(|&clock| clock <= now).max().unwrap_or(0);
        let is_same_call = |it: &&NamedSite| it.site.allocated.blocks > 0 && failure.has_same_own_lines(it);
        let first_run = same.iter().filter(is_same_call).map(|it| it.site.first_allocation_clock).min().unwrap_or(now);
        let is_active = |part: &Part| part.1.container == Container::Model && part.1.last_use_clock >= Some(step);
        let models = grouped(failure.holders().filter(is_active), |part| part.1.owner());
        let built = models.iter().filter_map(|model| model.iter().map(|part| part.1.first_clock).min()).min();
        let has_repeated =
            first_run < step && same.iter().filter(is_same_call).any(|it| it.site.allocated.blocks >= LEAST_ROUNDS);
        let since = built.map_or(first_run, |built| built.max(first_run)).min(step);
        Self { step, line, middle: has_repeated.then_some(since.midpoint(step)) }
    }
}

/// One owner or variable, if the failing work does not use it.
fn if_idle<'a>(failure: &Failure<'a>, clocks: &Clocks, name: &'a str, parts: Vec<Part<'a>>) -> Option<Idle<'a>> {
    let mut trials = failure.moment.trials_of(name);
    let (whole, alone) = (trials.next(), trials.next());
    if_idle_by(failure, clocks, name, parts.clone(), whole).or_else(|| {
        // The owner may share memory with something in use, so judge only the part that releasing it alone frees.
        let own =
            parts.into_iter().filter(|part| alone.iter().flat_map(|it| &it.freed).any(|it| it.0 == part.0.site.id));
        if_idle_by(failure, clocks, name, own.collect(), alone)
    })
}

fn if_idle_by<'a>(
    failure: &Failure<'a>,
    clocks: &Clocks,
    name: &'a str,
    parts: Vec<Part<'a>>,
    trial: Option<&'a Trial>,
) -> Option<Idle<'a>> {
    let (request, is_partial) = (failure.request, trial.is_some_and(is_partial));
    let (largest, main) = *parts.iter().max_by_key(|part| part.1.amount.bytes)?;
    let sum = |part: &dyn Fn(&Part) -> u64| parts.iter().map(part).fold(0, u64::saturating_add);
    let of_parts = parts.iter().filter(|_| !is_partial).filter_map(|part| part.1.last_use_clock);
    let last_use = of_parts.chain(trial.and_then(|it| it.last_use_clock)).max();
    let is_before =
        |clock: u64| last_use.is_some_and(|last| last < clock && failure.run.recording.sees_uses_since(last));
    let (liveness, last_line) = failure.run.code.liveness(&request.located.stack, variable_of(name));
    let mut released = trial.into_iter().flat_map(|trial| &trial.released).map(|path| variable_of(path));
    let is_alone =
        !released.any(|other| failure.run.code.liveness(&request.located.stack, other).0 == Liveness::Needed);
    let is_dead = liveness == Liveness::Dead && name == variable_of(name) && is_alone;
    let is_loaded = parts.iter().any(|(named, _)| named.is_in(Routine::Loading));

    let is_long_idle = clocks.middle.is_some_and(is_before);
    let is_copied = is_loaded
        && main.container != Container::Model
        && Share::Half.is_exceeded(sum(&|it| it.1.copied_bytes), total(&parts));
    let is_replaced = main.container == Container::Model
        && (request.located.place == largest.located.place || request.purpose == Purpose::Weights)
        && failure.event.steps.began > main.first_clock
        && is_before(clocks.line + 1);
    let is_untrained = main.container == Container::Optimizer && !failure.is_training() && is_before(clocks.step);
    let is_finished = is_dead && (is_before(clocks.step.max(clocks.line + 1)) || trial.is_some() && last_use.is_none());
    // Without a trial, what others refer to may not go with this one reference.
    let shared_bytes = sum(&|it| if it.1.is_shared && !is_long_idle { it.1.amount.bytes } else { 0 });
    let frees_bytes =
        trial.map_or(total(&parts) - if is_replaced { 0 } else { shared_bytes }, |trial| trial.frees().bytes);
    let is_idle = is_long_idle || is_copied && is_before(clocks.step) || is_replaced || is_untrained || is_finished;
    let is_needed = liveness == Liveness::Needed && name == variable_of(name);
    let idle = Idle { name, trial, frees_bytes, is_dead, is_needed, is_copied, last_line, parts };
    (is_idle && frees_bytes > 0).then_some(idle)
}

fn idle_owners(failure: &Failure) -> Vec<Finding> {
    let clocks = Clocks::of(failure);
    let parts = || failure.holders().filter(|(named, holder)| !holder.is_dead && named.purpose != Purpose::Workspace);
    let variables =
        grouped(parts(), |part| variable_of(&part.1.path)).into_iter().map(|it| (variable_of(&it[0].1.path), it));
    let owners = grouped(parts(), |part| part.1.owner()).into_iter().map(|it| (it[0].1.owner(), it));
    let is_much =
        |(_, parts): &(&str, Vec<Part>)| Share::Hundredth.is_exceeded(total(parts), failure.described.in_use_bytes);
    let candidates = variables.chain(owners.filter(|(name, _)| *name != variable_of(name))).filter(is_much);
    let mut all: Vec<_> = candidates.filter_map(|(name, parts)| if_idle(failure, &clocks, name, parts)).collect();
    // Of several ways to free about the same memory, the one with the fewest releases is best, and a `del` is simplest.
    let most_bytes = all.iter().map(|it| it.frees_bytes).max().unwrap_or(0);
    all.sort_by_key(|it| {
        let releases = it.trial.map_or(usize::MAX, |trial| trial.released.len());
        (
            Reverse(it.frees_bytes.div_ceil(Share::Tenth.of(most_bytes).max(1) + 1)),
            releases,
            !it.is_dead,
            Reverse(it.name.len()),
        )
    });
    let mut named = Vec::new();
    all.retain(|it| {
        let released = it.trial.into_iter().flat_map(|trial| &trial.released).map(String::as_str).chain([it.name]);
        let overlaps = |one: &str, other: &str| one.starts_with(other) && variable_of(one) == variable_of(other);
        let is_new = !named.iter().any(|&known| overlaps(known, it.name) || overlaps(it.name, known));
        named.extend(released.filter(|_| is_new));
        is_new
    });
    let for_the_work = LazyCell::new(|| super::work::remedies(failure).into_iter().next());
    let describe = |it: Idle| {
        let mut remedies = vec![remedy(failure, advice::idle::release(&it), it.trial, it.frees_bytes)];
        // A graph that nothing needs is better not made, and what is needed again is better left where it is.
        let is_better = |other: &Remedy| match other.kind {
            RemedyKind::NoGrad => it.has_graphs(),
            RemedyKind::ModelSize | RemedyKind::Other => false,
            _ => it.is_needed,
        };
        for_the_work.clone().filter(is_better).into_iter().for_each(|other| remedies.insert(0, other));
        // Several variables together free more than the first holds, and one that shares its memory frees less.
        let together = it
            .trial
            .filter(|trial| trial.released.len() > 1 || is_partial(trial))
            .map(|trial| freed_in(failure, trial));
        let finding = finding(
            failure,
            &together.unwrap_or_else(|| held_in(&it.parts)),
            "which this step does not use",
            remedies,
        )?;
        Some(Finding {
            held_by: paths_of(&it.parts),
            stored_at: it.last_line.clone().filter(|_| it.is_dead && finding.remedies[0].kind == RemedyKind::Idle),
            ..finding
        })
    };
    all.into_iter().filter_map(describe).collect()
}

/// The program's own CUDA blocks have no variable, so their line is the owner.
fn idle_lines(failure: &Failure) -> Vec<Finding> {
    let idleness =
        failure.event.uses.as_ref().map(|uses| idle::by_site(failure.run.recording, uses)).unwrap_or_default();
    let is_own = |named: &NamedSite| !named.site.kind.is_array() && is_users_cuda_call(&named.located.stack);
    let sites =
        failure.in_use().map(|it| it.0).filter(|named| is_own(named) && idleness.get(&named.site.id) == Some(&true));
    let describe = |line: Vec<NamedSite>| {
        let held: Vec<_> = line.into_iter().map(|named| (named, failure.moment.live(&named))).collect();
        let advice = (RemedyKind::Idle, "Free it when its work is done, or keep it on the host until it is needed.");
        let remedy = remedy(failure, advice, None, held.iter().map(|it| it.1).sum::<Amount>().bytes);
        finding(failure, &held, "which none of the later half of all kernels used", vec![remedy])
    };
    by_line(sites).into_iter().filter_map(describe).collect()
}

pub fn idle(failure: &Failure) -> Option<Offer> {
    Some(offer(failure, idle_owners(failure)))
        .filter(Offer::covers)
        .or_else(|| Some(offer(failure, idle_lines(failure))))
}
