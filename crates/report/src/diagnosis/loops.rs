//! The program's loops, as told by the sites that keep allocating and freeing.

use super::growth::Growth;
use super::{NamedRecording, NamedSite};

/// Only this many of the busiest sites are looked at.
const BUSY_SITES: usize = 512;

/// Blocks that a site freed while it was still at work.
pub fn turnover(named: &NamedSite) -> u64 {
    named.site.allocated.blocks.saturating_sub(named.site.after_last_allocation.blocks)
}

fn work_of(sites: &[NamedSite]) -> f64 {
    sites.iter().map(|named| turnover(named) as f64).sum()
}

pub struct Loops<'a> {
    /// The sites that allocated again and again, the busiest first.
    repeating: Vec<NamedSite<'a>>,
    /// In order, the clocks of the sites that allocated once and let go, as each test of a suite has.
    one_offs: Vec<u64>,
}

impl<'a> Loops<'a> {
    pub fn of(run: &'a NamedRecording) -> Self {
        let in_use = || run.sites().filter(|named| named.site.kind.is_in_use());
        let mut repeating: Vec<_> = in_use().filter(|named| named.site.allocated.blocks > 1).collect();
        repeating.sort_by_key(|named| std::cmp::Reverse((turnover(named), named.site.allocated.blocks)));
        repeating.truncate(BUSY_SITES);
        let freed = in_use().filter(|named| named.site.live.blocks == 0 && turnover(named) == 0);
        let mut one_offs: Vec<_> = freed.map(|named| named.site.last_allocation_clock).collect();
        one_offs.sort_unstable();
        Self { repeating, one_offs }
    }

    fn running_through(&self, from: u64, to: u64) -> impl Iterator<Item = NamedSite<'a>> {
        let runs = move |it: &NamedSite| it.site.first_allocation_clock <= from && it.site.last_allocation_clock >= to;
        self.repeating.iter().copied().filter(runs)
    }

    /// The sites that kept allocating alongside `growth`.
    pub fn beside(&self, growth: &Growth) -> impl Iterator<Item = NamedSite<'a>> {
        self.running_through(growth.at_quarter(2), growth.at_quarter(3))
    }

    /// Those of them that also kept freeing.
    pub fn around(&self, growth: &Growth) -> Vec<NamedSite<'a>> {
        self.beside(growth).filter(|named| turnover(named) > 0).collect()
    }

    /// How many sites did a piece of work once while `growth` went on.
    pub fn one_offs_during(&self, growth: &Growth) -> u64 {
        let before = |clock| self.one_offs.partition_point(|&it| it < clock) as u64;
        before(growth.last_rise).saturating_sub(before(growth.since))
    }

    /// When the loop that `growth` came from ended, if it had one: the time by which half its work had stopped. A loop that
    /// began with the growth is meant before one that was running already.
    pub fn end_around(&self, growth: &Growth) -> Option<u64> {
        let is_inner = |it: &NamedSite| it.site.first_allocation_clock >= growth.since.saturating_sub(growth.length());
        let (inner, outer): (Vec<_>, Vec<_>) = self.around(growth).into_iter().partition(is_inner);
        let mut sites = if inner.is_empty() { outer } else { inner };
        sites.sort_by_key(|named| named.site.last_allocation_clock);
        let (half, mut stopped) = (work_of(&sites) / 2.0, 0.0);
        let median = sites.into_iter().find(|named| {
            stopped += turnover(named) as f64;
            stopped >= half
        });
        median.map(|named| named.site.last_allocation_clock)
    }

    /// The sites of the program's main loop, if that had ended before `growth` was well under way.
    pub fn main_loop_before(&self, growth: &Growth) -> Option<Vec<NamedSite<'a>>> {
        let has_ended = |it: &&NamedSite| it.site.last_allocation_clock < growth.at_quarter(2) && turnover(it) > 0;
        let sites: Vec<_> = self.repeating.iter().filter(has_ended).copied().collect();
        (work_of(&sites) > work_of(&self.repeating) / 2.0).then_some(sites)
    }
}
