//! One finding for each owner that leaks, and one observation for sizeable growth that does not.

use super::verdicts::Excuse;
use super::{Leak, wrappers};
use crate::diagnosis::advice::host_copies;
use crate::diagnosis::advice::leak::{self, Cause};
use crate::diagnosis::finding_at;
use crate::diagnosis::owners::{Key, Moment, Owner, Use};
use crate::diagnosis::thresholds::{CERTAIN_ROUNDS, LEAST_ROUNDS, is_sizeable};
use crate::grouped;
use crate::model::{HolderBytes, Observation, ObservationKind, Purpose, Verdict};
use crate::named::answers::Joint;
use crate::named::{NamedSite, sum_by_line};
use crate::words::{self, count, held_by, size};
use gpuleak_recording::Amount;
use std::cmp::Reverse;

const LISTED_HOLDERS: usize = 8;

/// What each of an owner's sites has of it.
fn parts<'a>(moment: &Moment, owner: &Owner<'a>) -> Vec<(NamedSite<'a>, u64)> {
    let (held, bytes) = (&owner.size.held, owner.amount().bytes);
    let share = bytes as f64 / held.then.bytes.max(1) as f64;
    owner.sites.iter().map(|named| (*named, (moment.held_at(named, held.until).bytes as f64 * share) as u64)).collect()
}

pub fn observation(moment: &Moment, owner: &Owner, excuse: Excuse) -> Option<Observation> {
    let (amount, is_ongoing) =
        (owner.amount(), !owner.is_over && !matches!(excuse, Excuse::Results | Excuse::Levelled));
    // One call may leave a block at each of many stacks, and that is no growth.
    let is_a_series = owner.size.is_reallocated
        || !owner.holding.main.is_empty()
        || owner.sites.iter().any(|it| moment.at_most(it).blocks >= LEAST_ROUNDS);
    // A model and its optimizer are built in many steps, and neither can be kept on the host. In JAX, only the sites
    // that first made them have that purpose, and not the step that makes them anew.
    let is_model = owner.sites.iter().any(|it| matches!(it.purpose, Purpose::Weights | Purpose::OptimizerState));
    // What a few calls have, or one call in each thread, is neither gathered results nor a cache.
    let holder = owner.holding.first();
    let is_state_of_calls = holder.is_none_or(|it| it.path.contains("() -> "))
        && owner.size.rounds < CERTAIN_ROUNDS.max(holder.map_or(0, |it| it.threads.saturating_mul(LEAST_ROUNDS)));
    let is_set_up = match excuse {
        Excuse::Results => is_model || is_state_of_calls,
        Excuse::Levelled => is_state_of_calls,
        _ => excuse == Excuse::NoGrowth,
    };
    let is_told = !is_set_up && is_a_series && is_sizeable(moment.run, owner.kind(), amount.bytes);
    let rate = owner
        .size
        .bytes_per_second(moment.run)
        .filter(|_| is_ongoing)
        .map(|rate| format!(", by {}", words::rate(rate)));
    let (blocks, holders) = (count(amount.blocks, "block"), held_by(&owner.holding.paths()));
    let way_out = match excuse {
        Excuse::Results | Excuse::LastPass => format!(" To save the room, keep {}.", host_copies(owner.kind().layer)),
        Excuse::OneCall => " To save the room, give that call its input in pieces.".into(),
        Excuse::Garbage => " To have the room sooner, call gc.collect().".into(),
        _ => String::new(),
    };
    let text = format!(
        "Grew to {} in {blocks}{}{holders}. No leak: {}.{way_out}",
        size(amount.bytes),
        rate.unwrap_or_default(),
        excuse.reason()
    );
    let place = parts(moment, owner).into_iter().max_by_key(|part| part.1).filter(|_| is_told)?.0.located.place.clone();
    Some(Observation { kind: ObservationKind::Growth, place, bytes: amount.bytes, text, is_ongoing })
}

fn evidence(cause: &Cause) -> String {
    let (main, amount) = (cause.main(), cause.amount);
    let beside = Joint::all(cause.owners.iter().flat_map(|it| &it.holding.beside).flat_map(|it| it.0.iter().copied()));
    let kept = amount + beside.iter().map(Joint::amount).sum();
    let allocated: Amount = cause.owners.iter().flat_map(|it| &it.sites).map(|named| named.site.allocated).sum();
    let freed = match allocated.less(kept).blocks {
        _ if main.size.is_reallocated => format!("made anew and larger {} times or more", main.size.rounds),
        0 => "none freed".into(),
        freed => format!("{freed} others freed"),
    };
    let is_unread = main.usage == Use::Unread && !main.size.is_reallocated && !main.holding.has_graphs();
    let facts = [
        main.size.held.released_at.map(|_| "; kept until the work ended"),
        is_unread.then_some("; no later step has read them"),
        main.holding.is_unheld.then_some("; no Python variable holds them"),
        cause.resists_release().then_some("; a trial that released their holders did not free them"),
    ];
    let left_out =
        beside.first().map(|it| format!(" (not counting {} in {})", size(it.amount().bytes), it.main().path));
    format!(
        "{}, {}{}, {freed}{}",
        count(amount.blocks, "block"),
        size(amount.bytes),
        left_out.unwrap_or_default(),
        String::from_iter(facts.into_iter().flatten())
    )
}

fn leak<'a>(moment: &Moment<'a>, mut owners: Vec<Owner<'a>>) -> Option<Leak<'a>> {
    let (run, parts) = (moment.run, owners.iter().flat_map(|owner| parts(moment, owner)).collect::<Vec<_>>());
    let mut lines = sum_by_line(run, parts.iter().copied());
    let place = lines.first().map_or_else(|| owners[0].sites[0].located.place.clone(), |line| line.place.clone());
    let &(largest, _) = parts.iter().filter(|(named, _)| named.located.place == place).max_by_key(|part| part.1)?;
    owners.sort_by_key(|owner| (owner.freeing_release(moment).is_some(), Reverse(owner.amount().bytes)));

    let (cause, sites) = (Cause::new(moment, &owners, largest), parts.iter().map(|part| part.0).collect::<Vec<_>>());
    let mut finding = finding_at(largest, Verdict::Leak, cause.amount, evidence(&cause), leak::remedies(&cause));
    let all = owners.iter().flat_map(|owner| owner.holding.main.iter().chain(&owner.holding.beside));
    let describe = |it: Joint| HolderBytes {
        path: it.main().path.clone(),
        amount: it.amount(),
        gained_blocks: it.gained_blocks(),
    };
    let holders = Joint::all(all.flat_map(|it| it.0.iter().copied())).into_iter();
    (finding.holders, finding.held_by) =
        (holders.take(LISTED_HOLDERS).map(describe).collect(), cause.main().holding.paths());
    finding.sites = sites.iter().map(|named| named.site.id).collect();
    finding.other_lines = lines.split_off(lines.len().min(1));
    let ongoing = || owners.iter().filter(|owner| !owner.is_over);
    finding.bytes_per_second = ongoing().filter_map(|owner| owner.size.bytes_per_second(run)).reduce(|a, b| a + b);
    wrappers::blame_caller(run, &sites, &mut finding);
    finding.stored_at =
        cause.line_to_edit().filter(|it| (&it.file, it.line) != (&finding.place.file, finding.place.line));
    // Only a read could still have shown that the blocks are wanted, and none can come before they stop growing.
    let is_running = run.recording.has_writer && run.recording.end.is_none();
    let has_evidence =
        |owner: &Owner| run.recording.sees_uses_since(owner.size.held.until) || is_running && !owner.is_over;
    let is_certain = owners.iter().any(|owner| owner.size.rounds >= CERTAIN_ROUNDS && has_evidence(owner));
    Some(Leak { finding, sites, is_certain, is_ongoing: ongoing().next().is_some() })
}

/// Lines with no holder have one cause if one growing graph, one call of PyTorch's, one release or one line keeps them all.
pub fn find<'a>(moment: &Moment<'a>, owners: Vec<Owner<'a>>) -> Vec<Leak<'a>> {
    let cause = |owner: &Owner<'a>| {
        let shared = owner.holding.graph.or_else(|| leak::keeping_call(moment, owner).map(|(call, _)| call));
        let shared = shared.or_else(|| owner.freeing_release(moment));
        let key = match owner.key {
            Key::Path(path, _) => Key::Path(shared.unwrap_or(path), false),
            line => shared.map_or(line, |name| Key::Path(name, false)),
        };
        let line = leak::keeping_line(moment, owner).filter(|_| shared.is_none());
        (line.ok_or(key), owner.kind().layer, owner.kind().memory, owner.kind().device)
    };
    grouped(owners.into_iter(), cause).into_iter().filter_map(|owners| leak(moment, owners)).collect()
}
