//! Memory that is held but no longer used: by dead objects, or by a variable that nothing needs any more.

use super::failure::Failure;
use crate::diagnosis::holders::{Joint, paths};
use crate::diagnosis::pile::TELLING_LAUNCHES;
use crate::diagnosis::{NamedSite, by_line, code, remedies, sum_by_line};
use crate::grouped;
use crate::model::{Finding, Place, Purpose, Remedy, RemedyKind, Routine, Verdict, is_users_cuda_call};
use crate::words::{count, position, size};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::{Container, Holder, HolderKind};
use std::cmp::Reverse;
use std::sync::Arc;

/// One holder's part of one site.
type Part<'a> = (NamedSite<'a>, &'a Holder);

fn parts<'a>(failure: &Failure<'a>) -> Vec<Part<'a>> {
    // Blocks that came after the error were not there to cause it.
    let was_there = |holder: &&Holder| holder.first_clock <= failure.event.clock;
    let holders = |named: NamedSite<'a>| {
        failure.holders.holders(named.site.id).iter().filter(was_there).map(move |it| (named, it))
    };
    failure.in_use().flat_map(|(named, _)| holders(named)).collect()
}

/// The variable that a path starts from, with its function if it is a local.
fn variable(path: &str) -> &str {
    let start = path
        .find(" -> ")
        .filter(|&at| path[..at].ends_with("()") && !path[..at].contains(['.', '[']))
        .map_or(0, |at| at + 4);
    &path[..path[start..].find(['.', '[', ' ']).map_or(path.len(), |length| start + length)]
}

fn finding(failure: &Failure, parts: &[Part], detail: &str, kind: RemedyKind, text: String) -> Option<Finding> {
    let mut lines = sum_by_line(failure.run, parts.iter().map(|&(named, holder)| (named, holder.amount.bytes)));
    let there = parts.iter().filter(|(named, _)| Some(&named.located.place) == lines.first().map(|line| &line.place));
    let (largest, amount) =
        (there.max_by_key(|it| it.1.amount.bytes)?.0, parts.iter().map(|it| it.1.amount).sum::<Amount>());
    let evidence = format!("{}, {}, {detail}", count(amount.blocks, "block"), size(amount.bytes));
    let finding =
        largest.finding(Verdict::OomRetained, amount, evidence, vec![Remedy::new(kind, text, Some(amount.bytes))]);
    let held_by = paths(&Joint::all(parts.iter().map(|part| part.1)));
    Some(Finding { held_by, other_lines: lines.split_off(1), ..finding })
}

/// The findings, if together they hold enough to be the cause.
fn as_cause(failure: &Failure, mut findings: Vec<Finding>) -> Option<Vec<Finding>> {
    let (all, in_use_bytes) = (findings.iter().map(|it| it.amount).sum::<Amount>(), failure.described.in_use_bytes);
    findings.sort_by_key(|finding| Reverse(finding.amount.bytes));
    findings.retain(|finding| finding.amount.bytes >= all.bytes / 100);
    findings.iter_mut().for_each(|finding| remedies::weigh(&mut finding.remedies, failure.shortfall_bytes()));
    findings.push(failure.innocent_request(Verdict::OomRetained));
    (all.bytes >= failure.shortfall_bytes().max(in_use_bytes / 10).max(1)).then_some(findings)
}

/// What only old tracebacks, uncollected cycles and a notebook's results hold.
pub fn dead(failure: &Failure) -> Option<Vec<Finding>> {
    let describe = |parts: Vec<Part>| {
        let (kind, text) = remedies::for_holder(parts[0].1.kind).or(remedies::for_holder(HolderKind::OldTraceback))?;
        finding(failure, &parts, "no longer in use", kind, text.into())
    };
    let causes = grouped(parts(failure).into_iter().filter(|it| it.1.is_dead), |it| it.1.kind);
    as_cause(failure, causes.into_iter().filter_map(describe).collect())
}

/// The clocks since which a holder must have gone unused.
struct Since {
    /// The step under way began: the oldest tensor that it has saved, or the gradients that it is applying.
    step: u64,
    /// The failing line first ran.
    line: u64,
    /// That, or the model in use was built if that came later.
    trial: u64,
    /// The failing line has been through a whole step before, with its backward pass.
    has_repeated: bool,
}

impl Since {
    fn of(failure: &Failure, parts: &[Part]) -> Self {
        let (request, now) = (failure.request, failure.event.clock);
        let is_applied = |named: &NamedSite| request.purpose == Purpose::OptimizerState && named.site.kind.backward;
        let of_step = parts
            .iter()
            .filter(|(named, holder)| !holder.is_dead && (holder.kind == HolderKind::Graph || is_applied(named)));
        let step = of_step.map(|(_, holder)| holder.first_clock).min().unwrap_or(now + 1);
        let same_line =
            failure.run.sites().filter(|it| it.located.place == request.located.place && it.site.kind.is_in_use());
        let firsts = same_line.filter(|it| it.site.allocated.blocks > 0).map(|it| it.site.first_allocation_clock);
        let line = firsts.chain([now + 1, step]).min().unwrap_or(step);
        let models = grouped(parts.iter().filter(|it| it.1.container == Container::Model), |it| variable(&it.1.path));
        let active = models.iter().filter(|model| model.iter().any(|it| it.1.last_use_clock >= Some(step.min(now))));
        let built = active.filter_map(|model| model.iter().map(|it| it.1.first_clock).min()).min();
        let is_backward_since =
            |it: NamedSite| it.site.kind.backward && (line..step.min(now)).contains(&it.site.last_allocation_clock);
        let has_repeated = !request.site.kind.backward
            && request.purpose != Purpose::OptimizerState
            && failure.run.sites().any(is_backward_since);
        Self { step, line, trial: built.map_or(line, |built| built.max(line).min(step)), has_repeated }
    }
}

/// If the source shows that nothing uses the variable again: the last line that did.
fn last_line_of(failure: &Failure, variable: &str) -> Option<Arc<Place>> {
    let (function, name) = variable.split_once("() -> ").unwrap_or(("<module>", variable));
    let mut frames = code::own_frames(&failure.request.located.stack).rev();
    let (frame, at) = frames.find(|(frame, _)| frame.function.as_deref() == Some(function))?;
    let lines = failure.run.code.lines(frame);
    let index = code::last_mention(lines, at, name).unwrap_or(at);
    code::is_dead(lines, at, name).then(|| Arc::new(failure.run.code.place(frame, index)))
}

fn idle_variable(failure: &Failure, since: &Since, parts: &[Part]) -> Option<Finding> {
    let last_use = parts.iter().filter_map(|it| it.1.last_use_clock).max()?;
    let (variable, sum) = (variable(&parts[0].1.path), |part: fn(&Holder) -> u64| {
        parts.iter().map(|it| part(it.1)).fold(0, u64::saturating_add)
    });
    let is_unused = last_use < since.step
        && failure.run.recording.sees_uses_since(last_use)
        && parts.iter().all(|it| it.1.kind == HolderKind::Variable);
    // Something else may use what the variable has, unless nothing else refers to it or it has long been idle.
    let is_alone = sum(|it| if it.is_shared { it.amount.bytes } else { 0 }) < sum(|it| it.amount.bytes) / 2
        || last_use < since.trial;
    let is_loaded = parts.iter().any(|(named, _)| named.is_in(Routine::Loading));
    let is_a_copy = is_loaded
        && sum(|it| it.copied_bytes) > sum(|it| it.amount.bytes) / 2
        && parts.iter().all(|it| it.1.container != Container::Model);
    let last_line = last_line_of(failure, variable).filter(|_| is_alone);
    let name = variable.rsplit(' ').next()?;
    let mut text = match &last_line {
        _ if !is_unused => return None,
        Some(place) => format!("Nothing uses it again: del {name} after {}.", position(place)),
        None if is_a_copy => "It has been copied to where it is needed, so release it.".into(),
        None if since.has_repeated && last_use < since.line => {
            "No step uses it. Release it, or keep it on the host until it is needed.".into()
        }
        None => return None,
    };
    if is_loaded {
        text += " Or load it with map_location=\"cpu\".";
    }
    let finding = finding(failure, parts, "held but idle", RemedyKind::Idle, text)?;
    Some(Finding { stored_at: last_line, ..finding })
}

/// The program's own CUDA blocks have no variable, so a line is idle if the later half of all launches left it alone.
fn idle_blocks(failure: &Failure) -> Vec<Finding> {
    let Some(uses) = &failure.event.uses else { return Vec::new() };
    let launches = uses.launches.unwrap_or(failure.event.launches);
    let idle_bytes = |named: &NamedSite| {
        let sum = uses
            .sites
            .iter()
            .find(|sum| sum.site == named.site.id && sum.clock == uses.clock && sum.seen_bytes == sum.bytes)?;
        let is_idle = launches.saturating_sub(sum.last_launches) >= (launches / 2).max(TELLING_LAUNCHES);
        (is_idle && failure.run.recording.sees_uses_since(sum.last_clock)).then_some(sum.bytes)
    };
    let own = failure.in_use().filter(|(it, _)| !it.site.kind.is_array() && is_users_cuda_call(&it.located.stack));
    let idle: Vec<_> = own.filter(|(named, _)| idle_bytes(named).is_some()).collect();
    let describe = |line: Vec<NamedSite>| {
        let amount: Amount =
            idle.iter().filter(|(named, _)| line.iter().any(|it| it.site.id == named.site.id)).map(|it| it.1).sum();
        let evidence = format!(
            "{}, {}, which none of the later half of all kernels used",
            count(amount.blocks, "block"),
            size(amount.bytes)
        );
        let remedy = Remedy::new(
            RemedyKind::Idle,
            "Free it when its work is done, or keep it on the host until it is needed.",
            Some(amount.bytes),
        );
        line[0].finding(Verdict::OomRetained, amount, evidence, vec![remedy])
    };
    by_line(idle.iter().map(|part| part.0)).into_iter().map(describe).collect()
}

pub fn idle(failure: &Failure) -> Option<Vec<Finding>> {
    let mut parts = parts(failure);
    let since = Since::of(failure, &parts);
    parts.retain(|(named, holder)| !holder.is_dead && named.purpose != Purpose::Workspace);
    let judge = |parts: Vec<Part>| {
        // A variable that is at work may still have an idle attribute, such as a trainer's checkpoint.
        let of_attributes = || {
            let is_plain =
                |it: &&Part| it.1.container == Container::Plain && it.1.path.len() > variable(&it.1.path).len();
            let paths = grouped(parts.iter().filter(is_plain).copied(), |it| &it.1.path).into_iter();
            paths
                .filter_map(|parts| idle_variable(failure, &since, &parts))
                .filter(|it| it.stored_at.is_none())
                .collect()
        };
        idle_variable(failure, &since, &parts).map_or_else(of_attributes, |finding| vec![finding])
    };
    let findings = grouped(parts.into_iter(), |it| variable(&it.1.path)).into_iter().flat_map(judge).collect();
    as_cause(failure, findings).or_else(|| as_cause(failure, idle_blocks(failure)))
}
