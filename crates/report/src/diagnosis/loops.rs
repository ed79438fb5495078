//! The program's loops, as told by the sites that keep allocating and freeing.

use super::growth::Growth;
use super::{Case, Suspect};

/// Only this many of the busiest sites are looked at.
const BUSY_SITES: usize = 256;

/// Blocks that a site freed while it was still at work.
fn turnover(suspect: &Suspect) -> u64 {
    suspect.site.allocated.blocks.saturating_sub(suspect.site.after_last_allocation.blocks)
}

fn work_of(sites: &[Suspect]) -> f64 {
    sites.iter().map(|suspect| turnover(suspect) as f64).sum()
}

pub struct Loops<'a>(Vec<Suspect<'a>>);

impl<'a> Loops<'a> {
    pub fn of(case: &'a Case) -> Self {
        let mut busy: Vec<_> =
            case.suspects().filter(|suspect| suspect.site.kind.is_in_use() && turnover(suspect) > 0).collect();
        busy.sort_by_key(|suspect| std::cmp::Reverse(turnover(suspect)));
        busy.truncate(BUSY_SITES);
        Self(busy)
    }

    fn running_through(&self, from: u64, to: u64) -> Vec<Suspect<'a>> {
        let runs =
            |suspect: &Suspect| suspect.site.first_allocation_clock <= from && suspect.site.last_allocation_clock >= to;
        self.0.iter().copied().filter(runs).collect()
    }

    /// The sites that were at work alongside `growth`.
    pub fn around(&self, growth: &Growth) -> Vec<Suspect<'a>> {
        self.running_through(growth.since + growth.length() / 2, growth.last_rise - growth.length() / 4)
    }

    /// When the loop that ran alongside `growth` ended, if one did: the time by which half its work had stopped.
    pub fn end_around(&self, growth: &Growth) -> Option<u64> {
        let mut sites = self.around(growth);
        sites.sort_by_key(|suspect| suspect.site.last_allocation_clock);
        let (half, mut stopped) = (work_of(&sites) / 2.0, 0.0);
        let median = sites.into_iter().find(|suspect| {
            stopped += turnover(suspect) as f64;
            stopped >= half
        });
        median.map(|suspect| suspect.site.last_allocation_clock)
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
