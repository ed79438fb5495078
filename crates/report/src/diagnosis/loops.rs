//! The program's loops, as told by the sites that keep allocating and freeing.

use super::growth::Growth;
use super::{NamedRecording, NamedSite};

/// Only this many of the busiest sites are looked at.
const BUSY_SITES: usize = 256;

/// Blocks that a site freed while it was still at work.
fn turnover(named: &NamedSite) -> u64 {
    named.site.allocated.blocks.saturating_sub(named.site.after_last_allocation.blocks)
}

fn work_of(sites: &[NamedSite]) -> f64 {
    sites.iter().map(|named| turnover(named) as f64).sum()
}

pub struct Loops<'a>(Vec<NamedSite<'a>>);

impl<'a> Loops<'a> {
    pub fn of(run: &'a NamedRecording) -> Self {
        let mut busy: Vec<_> = run.sites().filter(|named| named.site.kind.is_in_use() && turnover(named) > 0).collect();
        busy.sort_by_key(|named| std::cmp::Reverse(turnover(named)));
        busy.truncate(BUSY_SITES);
        Self(busy)
    }

    fn running_through(&self, from: u64, to: u64) -> Vec<NamedSite<'a>> {
        let runs =
            |named: &NamedSite| named.site.first_allocation_clock <= from && named.site.last_allocation_clock >= to;
        self.0.iter().copied().filter(runs).collect()
    }

    /// The sites that were at work alongside `growth`.
    pub fn around(&self, growth: &Growth) -> Vec<NamedSite<'a>> {
        self.running_through(growth.since + growth.length() / 2, growth.last_rise - growth.length() / 4)
    }

    /// When the loop that ran alongside `growth` ended, if one did: the time by which half its work had stopped.
    pub fn end_around(&self, growth: &Growth) -> Option<u64> {
        let mut sites = self.around(growth);
        sites.sort_by_key(|named| named.site.last_allocation_clock);
        let (half, mut stopped) = (work_of(&sites) / 2.0, 0.0);
        let median = sites.into_iter().find(|named| {
            stopped += turnover(named) as f64;
            stopped >= half
        });
        median.map(|named| named.site.last_allocation_clock)
    }

    /// Whether the program's main loop, which began well before `growth`, went on through it.
    pub fn main_loop_runs_through(&self, growth: &Growth) -> bool {
        let sites = self.running_through(
            growth.since - growth.length().min(growth.since / 2),
            growth.last_rise - growth.length() / 2,
        );
        !sites.is_empty() && work_of(&sites) >= work_of(&self.0) / 2.0
    }
}
