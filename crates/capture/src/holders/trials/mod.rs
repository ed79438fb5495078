//! Experiments in a sealed copy: release one owner or call one purge, and count what the frameworks get back.
//!
//! That follows graphs, views, cycles and native caches with no rule for any of them.

mod plan;
mod purges;

pub use plan::{Scope, has_grown_owner};

use super::deadline::Deadline;
use super::references::Handle;
use super::search::Search;
use super::tally::Tally;
use crate::sys::sealed;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::{Purge, Trial};
use gpuleak_recording::{Amount, RecordId};
use plan::Candidate;
use std::cmp::Reverse;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The most paths that one trial releases. Memory that more paths hold is not one owner's to release.
const MOST_RELEASES: usize = 4;
const NOTED_SITES: usize = 64;

/// One trial under way, in a copy of its own.
struct Attempt<'a> {
    tally: &'a Tally<'a>,
    trial: Trial,
    /// The positions of the blocks on trial that are still there, and of all blocks that have gone.
    left: HashSet<usize>,
    freed: Vec<usize>,
}

impl<'a> Attempt<'a> {
    fn new(tally: &'a Tally, blocks: &[usize]) -> Self {
        sealed::take_frees();
        let trial = Trial { held: tally.amount_of(blocks), ..Trial::default() };
        Self { tally, trial, left: blocks.iter().copied().collect(), freed: Vec::new() }
    }

    /// Counts the blocks freed since the last call, and says whether there were any.
    fn count_frees(&mut self) -> bool {
        let freed: Vec<_> = sealed::take_frees().into_iter().filter_map(|it| self.tally.block_at(it)).collect();
        freed.iter().for_each(|block| _ = self.left.remove(block));
        self.freed.extend(&freed);
        !freed.is_empty()
    }

    /// Whether over half is still live. A smaller rest, such as a list's latest element, is not worth more releases.
    fn has_much_left(&self) -> bool {
        self.tally.amount_of(&self.left).bytes > self.trial.held.bytes / 2
    }

    fn release(&mut self, search: &Search, handle: &Handle) -> Option<()> {
        // Releasing one reference may free the object that another lies in.
        let _held: Vec<_> = handle.references.iter().filter_map(|it| it.container()?.hold(search.gil)).collect();
        // SAFETY: this is a sealed copy, and the handle is from the latest walk.
        handle.references.iter().try_for_each(|reference| unsafe { reference.release(search.gil) })?;
        self.trial.released.push(handle.text.to_string());
        Some(())
    }

    /// Releases the owner, and then whatever else a new walk finds to hold most of its arrays. The program may need those
    /// others, so what the owner freed alone is posted as a trial of its own.
    fn release_all(&mut self, search: &Search, first: &Handle, post: &impl Fn(Trial)) -> Option<()> {
        self.release(search, first)?;
        if self.count_frees() && self.has_much_left() {
            post(self.outcome());
        }
        while self.has_much_left() && self.trial.released.len() < MOST_RELEASES {
            let mut again = self.tally.without(&self.freed);
            search.run(&mut again, Deadline::after(TIME_LIMIT), |_| false);
            let Some(next) = plan::main_owner(&again, &self.left) else { break };
            if next.references.is_empty() {
                self.trial.still_held_by = Some(next.text.to_string());
                return Some(());
            }
            self.release(search, &next)?;
            self.count_frees();
        }
        if self.has_much_left() && purges::call(search.gil, Purge::Garbage).is_some() {
            let before = self.left.len();
            self.count_frees();
            self.trial.purge = (self.left.len() < before).then_some(Purge::Garbage);
        }
        Some(())
    }

    fn purge(&mut self, search: &Search, purge: Purge) -> Option<()> {
        self.trial.purge = Some(purge);
        purges::call(search.gil, purge)?;
        self.count_frees();
        Some(())
    }

    fn outcome(&self) -> Trial {
        let blocks = || self.freed.iter().map(|&block| self.tally.used(block));
        let mut sites = HashMap::<RecordId, Amount>::default();
        for block in blocks() {
            let sum = sites.entry(RecordId(block.charge.site)).or_default();
            *sum = *sum + Amount { bytes: block.charge.bytes, blocks: 1 };
        }
        let mut freed: Vec<_> = sites.into_iter().collect();
        freed.sort_by_key(|&(site, amount)| (Reverse(amount.bytes), site));
        let rest = freed.split_off(freed.len().min(NOTED_SITES));
        freed.extend((!rest.is_empty()).then(|| (RecordId::NONE, rest.iter().map(|it| it.1).sum())));
        let last_use_clock = super::tally::last_use_of(blocks());
        Trial { left: self.tally.amount_of(&self.left), freed, last_use_clock, ..self.trial.clone() }
    }
}

/// Tries each candidate that the walk of `tally` gives, and hands over each trial as it finishes.
pub fn run(search: &Search, tally: &Tally, scope: Scope, post: impl Fn(Trial)) {
    for candidate in plan::candidates(search.gil, tally, scope) {
        sealed::attempt(TIME_LIMIT, || {
            let mut attempt = Attempt::new(tally, candidate.blocks());
            let outcome = match &candidate {
                Candidate::Release(handle, _) => attempt.release_all(search, handle, &post),
                Candidate::Purge(purge) => attempt.purge(search, *purge),
            };
            if outcome.is_some() {
                post(attempt.outcome());
            }
        });
    }
}
