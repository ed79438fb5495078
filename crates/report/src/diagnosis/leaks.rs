//! Which lines leak: growth, weighed against what the rest of the program was doing.

use super::growth::{self, Growth};
use super::{Case, Suspect};
use crate::model::{Finding, Verdict};
use crate::views::words::{count, size};
use gpuleak_recording::read::Site;
use gpuleak_recording::{Amount, Layer, Memory, Range};

/// The program's loops are judged by this many of its busiest sites.
const BUSY_SITES: usize = 256;
/// Growth spread over many stacks of one line needs more rises, or a helper that is called a few times would be a leak.
const MIN_SPREAD_RISES: usize = 16;

/// A line that leaks.
pub struct Leak<'a> {
    pub sites: Vec<Suspect<'a>>,
    pub growth: Growth,
}

/// Whether most of a site's blocks were freed after its last allocation, as when `main()` returns.
fn had_final_release(site: &Site) -> bool {
    site.live.blocks.saturating_mul(2) < site.after_last_allocation.blocks
}

/// What a site held before any final release.
pub fn kept(site: &Site) -> Amount {
    if had_final_release(site) { site.after_last_allocation } else { site.live }
}

/// Blocks that a site freed while it was still at work.
fn turnover(site: &Site) -> u64 {
    site.allocated.blocks.saturating_sub(site.after_last_allocation.blocks)
}

/// The sites that keep allocating and freeing: the program's loops.
struct Loops<'a>(Vec<&'a Site>);

impl<'a> Loops<'a> {
    fn of(sites: &'a [Site]) -> Self {
        let mut busy: Vec<_> = sites.iter().filter(|site| site.kind.is_in_use() && turnover(site) > 0).collect();
        busy.sort_by_key(|site| std::cmp::Reverse(turnover(site)));
        busy.truncate(BUSY_SITES);
        Self(busy)
    }

    fn running_through(&self, from: u64, to: u64) -> Vec<&'a Site> {
        self.0
            .iter()
            .copied()
            .filter(|site| site.first_allocation_clock <= from && site.last_allocation_clock >= to)
            .collect()
    }

    /// When the loop that ran alongside `growth` ended, if one did: the time by which half its work had stopped.
    fn end_of_loop_around(&self, growth: &Growth) -> Option<u64> {
        let quarter = (growth.last_rise - growth.since) / 4;
        let mut sites = self.running_through(growth.since + 2 * quarter, growth.last_rise - quarter);
        sites.sort_by_key(|site| site.last_allocation_clock);
        let (half, mut stopped) = (work_of(&sites) / 2.0, 0.0);
        let median = sites.into_iter().find(|site| {
            stopped += turnover(site) as f64;
            stopped >= half
        });
        median.map(|site| site.last_allocation_clock)
    }

    /// Whether the program's main loop, which began well before `growth`, went on through it.
    fn main_loop_runs_through(&self, growth: &Growth) -> bool {
        let length = growth.last_rise - growth.since;
        let sites = self
            .running_through(growth.since.saturating_sub(length.min(growth.since / 2)), growth.last_rise - length / 2);
        !sites.is_empty() && work_of(&sites) >= work_of(&self.0) / 2.0
    }
}

fn work_of(sites: &[&Site]) -> f64 {
    sites.iter().map(|site| turnover(site) as f64).sum()
}

/// Judges the summed history of `sites`.
fn leak_in(case: &Case, loops: &Loops, sites: &[Suspect]) -> Option<Growth> {
    let grid = &case.recording.grid;
    let until = sites.iter().map(|suspect| suspect.site.last_allocation_clock).max()?.min(grid.clock());
    // A site that stopped with much of the work still to come was filling something.
    if until < grid.clock() - grid.clock() / 4 {
        return None;
    }
    if sites.iter().all(|suspect| kept(suspect.site).blocks <= super::other_pools::frees_in_waiting(suspect)) {
        return None;
    }
    let add = |sum: Vec<Range>, history: Vec<Range>| {
        let add = |(a, b): (Range, Range)| Range {
            least: a.least.saturating_add(b.least),
            greatest: a.greatest.saturating_add(b.greatest),
        };
        sum.into_iter().zip(history).map(add).collect()
    };
    let history = sites.iter().map(|suspect| case.recording.history(suspect.site)).reduce(add)?;
    let growth =
        growth::find(grid, &history, until, sites.iter().map(|suspect| kept(suspect.site)).sum::<Amount>().bytes)?;

    let end_of_loop = loops.end_of_loop_around(&growth);
    let was_released = sites.iter().all(|suspect| had_final_release(suspect.site));
    // Buffers allocated in one go and freed one by one at the end: the program knew of every one.
    let is_set_up =
        end_of_loop.is_none() && was_released && sites.iter().all(|suspect| suspect.site.kind.layer == Layer::Cuda);
    // A closing phase, such as collecting predictions, grows too. A late leak grows while the main loop goes on.
    let length = growth.last_rise - growth.since;
    let is_closing_phase =
        length < grid.clock() / if was_released { 2 } else { 8 } && !loops.main_loop_runs_through(&growth);
    let is_thin = sites.len() > 1 && (growth.rises < MIN_SPREAD_RISES || end_of_loop.is_none());
    (growth.goes_on_at(until.max(end_of_loop.unwrap_or(0))) && !is_set_up && !is_closing_phase && !is_thin)
        .then_some(growth)
}

/// Every leaking line, the largest first.
pub fn find<'a>(case: &'a Case) -> Vec<Leak<'a>> {
    let loops = Loops::of(&case.recording.sites);
    let candidates = case.suspects().filter(|suspect| suspect.site.kind.is_in_use() && kept(suspect.site).blocks > 0);
    let leak_at_line = |line: Vec<Suspect<'a>>| {
        let (mut leaking, mut rest, mut growths) = (Vec::new(), Vec::new(), Vec::new());
        for suspect in line {
            let growth = leak_in(case, &loops, &[suspect]);
            if growth.is_some() { &mut leaking } else { &mut rest }.push(suspect);
            growths.extend(growth);
        }
        if let Some(spread) = (rest.len() > 1).then(|| leak_in(case, &loops, &rest)).flatten() {
            leaking.append(&mut rest);
            growths.push(spread);
        }
        Some(Leak { sites: leaking, growth: growths.into_iter().max_by_key(|growth| growth.gained_bytes)? })
    };
    let mut leaks: Vec<_> = super::by_line(candidates).into_iter().filter_map(leak_at_line).collect();
    leaks.sort_by_key(|leak| std::cmp::Reverse(leak.amount().bytes));
    leaks
}

impl Leak<'_> {
    pub fn amount(&self) -> Amount {
        self.sites.iter().map(|suspect| kept(suspect.site)).sum()
    }

    pub fn finding(&self, kind: Verdict) -> Option<Finding> {
        let amount = self.amount();
        let allocated = self.sites.iter().map(|suspect| suspect.site.allocated).sum::<Amount>();
        let freed = match allocated.less(amount).blocks {
            0 => "none freed".into(),
            freed => format!("{freed} others freed"),
        };
        let largest = self.sites.iter().max_by_key(|suspect| kept(suspect.site).bytes)?;
        let ending = if had_final_release(largest.site) { " until the end of the work" } else { "" };
        let advice = match (largest.site.kind.layer, largest.site.kind.memory) {
            (_, Memory::Pinned) => "This is page-locked host memory. Free or reuse each buffer once its copy is done.",
            (Layer::Cuda, _) => {
                "Free these blocks on every path, early returns and errors included, or allocate once and reuse."
            }
            _ => "Something keeps a reference to these arrays. Drop it, or keep a copy on the host instead.",
        };
        let evidence = format!("{}, {}, {freed}{ending}", count(amount.blocks, "block"), size(amount.bytes));
        Some(largest.finding(kind, amount, evidence, advice.into()))
    }
}
