//! Which experiments are worth their time, and in what order. This decides no verdict.

use super::purges;
use crate::holders::owners::Owner;
use crate::holders::references::Handle;
use crate::holders::tally::{Block, Tally, last_use_of};
use crate::python::api::Gil;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::Purge;
use std::cmp::Reverse;
use std::rc::Rc;

const MOST_OWNERS: usize = 6;
/// An owner is not tried if it holds less than the memory in question divided by this.
const SMALL_PART: u64 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The owners of the sites that have grown.
    Growth,
    /// All owners and their variables, as after an error.
    Everything,
    /// All owners and their variables, but in the middle of a run, as after attaching.
    Survey,
}

pub enum Candidate {
    /// Release a handle. The numbers are the positions of its blocks.
    Release(Handle, Vec<usize>),
    Purge(Purge),
}

impl Candidate {
    pub fn blocks(&self) -> &[usize] {
        if let Self::Release(_, blocks) = self { blocks } else { &[] }
    }
}

/// Groups blocks by the name of the handle that `handle_of` gives, the largest group first.
fn by_handle<'a>(
    tally: &'a Tally,
    blocks: impl Iterator<Item = usize>,
    handle_of: impl Fn(&'a Owner) -> Option<&'a Handle>,
) -> Vec<(Handle, Vec<usize>)> {
    let mut all = HashMap::<Rc<str>, (Handle, Vec<usize>)>::default();
    let blocks = blocks.filter(|&block| !tally.is_garbage(block));
    for (block, handle) in blocks.filter_map(|block| Some((block, handle_of(tally.owner_of(block)?)?))) {
        all.entry(handle.text.clone()).or_insert_with(|| (handle.clone(), Vec::new())).1.push(block);
    }
    let mut all: Vec<_> = all.into_values().collect();
    all.sort_by_cached_key(|(handle, blocks)| (Reverse(tally.amount_of(blocks).bytes), handle.text.clone()));
    all
}

/// The owner that has most of these blocks.
pub fn main_owner(tally: &Tally, blocks: &HashSet<usize>) -> Option<Handle> {
    let (handle, own) = by_handle(tally, blocks.iter().copied(), |owner| Some(&owner.handle)).into_iter().next()?;
    (tally.amount_of(&own).bytes >= tally.amount_of(blocks).bytes / 4).then_some(handle)
}

/// Whether there is any block for [`Scope::Growth`].
pub fn has_grown_owner(tally: &Tally) -> bool {
    tally.positions(|block| block.has_grown && block.can_be_tried).next().is_some()
}

pub fn candidates(gil: Gil, tally: &Tally, scope: Scope) -> Vec<Candidate> {
    let is_in_scope = |block: &Block| block.can_be_tried && (scope != Scope::Growth || block.has_grown);
    let blocks: Vec<_> = tally.positions(is_in_scope).collect();
    let is_worth_it = |blocks_of_one: &Vec<usize>| {
        let (own, all) = (tally.amount_of(blocks_of_one), tally.amount_of(&blocks));
        own.bytes > all.bytes / SMALL_PART || scope == Scope::Growth && own.blocks > all.blocks / SMALL_PART
    };
    let largest = |handle_of| {
        let all = by_handle(tally, blocks.iter().copied(), handle_of);
        all.into_iter()
            .filter(|(handle, blocks)| !handle.references.is_empty() && is_worth_it(blocks))
            .take(MOST_OWNERS)
    };
    let owner: fn(&Owner) -> Option<&Handle> = |owner| Some(&owner.handle);
    let mut releases: Vec<_> = largest(owner).collect();
    if scope != Scope::Growth {
        let mut variables: Vec<_> = largest(|owner| owner.variable.as_ref()).collect();
        // During `kept.append(step())` the interpreter's stack holds the list too, so only emptying it frees memory.
        variables.retain(|(it, _)| scope != Scope::Survey || releases.iter().all(|(owner, _)| owner.text != it.text));
        // Otherwise a variable goes before its own contents, since deleting it asks less of the program.
        releases.retain(|(handle, _)| variables.iter().all(|(variable, _)| variable.text != handle.text));
        releases.extend(variables);
        // The copy may be stopped early, so try first what has been idle longest, which is the likeliest cause.
        releases.sort_by_cached_key(|(_, blocks)| last_use_of(blocks.iter().map(|&block| tally.used(block))));
    }
    let unowned: Vec<_> = blocks.iter().copied().filter(|&block| !tally.has_live_holder(block)).collect();
    let purges = purges::available(gil).filter(|_| is_worth_it(&unowned)).map(Candidate::Purge);
    purges.chain(releases.into_iter().map(|(handle, blocks)| Candidate::Release(handle, blocks))).collect()
}
