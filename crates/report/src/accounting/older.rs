//! The owners of the memory from before gpuleak attached, which has no source lines to group by.

use crate::grouped;
use crate::model::{OlderMemory, OlderOwner};
use crate::named::answers::{Joint, paths};
use crate::named::{NamedRecording, NamedSite};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::{Holder, HolderKind, Purge, Trial};
use std::cmp::Reverse;

fn sites<'a>(run: &'a NamedRecording) -> impl Iterator<Item = NamedSite<'a>> {
    run.sites().filter(|named| named.site.kind.is_older)
}

/// How many of the recording's allocations only list older memory, and were not seen being made.
pub fn listed_blocks(run: &NamedRecording) -> u64 {
    sites(run).map(|named| named.site.allocated).sum::<Amount>().blocks
}

fn describe(run: &NamedRecording, holders: Vec<&Holder>) -> OlderOwner {
    let joints = Joint::all(holders.iter().copied());
    let main = joints[0].main();
    let is_its = |trial: &&Trial| match main.kind {
        HolderKind::Cycle => trial.released.is_empty() && trial.purge == Some(Purge::Garbage),
        _ => trial.released.first().is_some_and(|first| first == main.owner()),
    };
    // In mid-step a library's running function holds the arrays too, so trust the trials only if the last freed half.
    let its = || run.recording.notes.trials.trials.iter().filter(is_its);
    let is_settled = its().next_back().is_some_and(|last| last.left.bytes <= last.held.bytes / 2);
    // The first trial released the owner alone, if that freed anything.
    let trial = its().next().filter(|_| is_settled);
    let largest = holders.iter().filter_map(|holder| holder.largest.as_ref()).max_by_key(|(bytes, _)| bytes);
    OlderOwner {
        owner: main.owner().into(),
        held_by: paths(&joints),
        amount: holders.iter().map(|holder| holder.amount).sum(),
        largest: largest.map(|(_, shape)| shape).into(),
        frees_bytes: trial.map(|trial| trial.frees().bytes),
        released_with: trial.iter().flat_map(|trial| trial.released.iter().skip(1)).cloned().collect(),
        holder_kind: main.kind,
    }
}

/// None unless the process had used CUDA before gpuleak attached.
pub fn of(run: &NamedRecording) -> Option<OlderMemory> {
    let in_use = || sites(run).filter(|named| named.site.kind.is_in_use() && named.site.live.blocks > 0);
    let holders = in_use().flat_map(|named| run.holders.holders(named.site.id));
    let mut owners: Vec<_> =
        grouped(holders, |holder| holder.owner()).into_iter().map(|it| describe(run, it)).collect();
    owners.sort_by_key(|owner| Reverse(owner.amount.bytes));
    let amount = in_use().map(|named| named.site.live).sum();
    let searched_bytes =
        in_use().filter_map(|named| Some(run.holders.at(named.site.id)?.older_bytes)).reduce(u64::saturating_add);
    run.recording.process.has_older_memory.then_some(OlderMemory { amount, searched_bytes, owners })
}
