//! Which lines leak: growth that has no excuse.

use super::excuses::{Excuses, Growing};
use super::growth::{self, Growth};
use super::{Case, Suspect, holders, other_pools};
use crate::model::{Finding, Purpose, Verdict};
use crate::views::words::{count, size};
use gpuleak_recording::notes::OutOfMemory;
use gpuleak_recording::read::Site;
use gpuleak_recording::{Amount, Layer, Memory, Range, RecordId};
use std::collections::HashMap;

/// The moment up to which a run is judged: its end, or an out-of-memory error.
pub struct Moment {
    pub clock: u64,
    pub launches: u64,
    holdings: Option<HashMap<RecordId, Amount>>,
}

/// Whether most of a site's blocks were freed after its last allocation, as when `main()` returns.
fn had_final_release(site: &Site) -> bool {
    /// So many may be only the last step's temporaries.
    const TEMPORARY_BLOCKS: u64 = 3;
    let freed_blocks = site.after_last_allocation.blocks.saturating_sub(site.live.blocks);
    freed_blocks > site.live.blocks && (site.live.blocks == 0 || freed_blocks > TEMPORARY_BLOCKS)
}

/// What a site held before any final release.
pub fn kept(site: &Site) -> Amount {
    if had_final_release(site) { site.after_last_allocation } else { site.live }
}

impl Moment {
    pub fn end(case: &Case) -> Self {
        Self { clock: case.recording.grid.clock(), launches: case.recording.launches(), holdings: None }
    }

    pub fn of(case: &Case, error: &OutOfMemory) -> Self {
        let holdings = Some(error.holdings.iter().copied().collect());
        Self { clock: error.clock.min(case.recording.grid.clock()), launches: error.launches, holdings }
    }

    pub fn is_error(&self) -> bool {
        self.holdings.is_some()
    }

    pub fn follows_final_release(&self, site: &Site) -> bool {
        !self.is_error() && had_final_release(site)
    }

    pub fn kept_by(&self, sites: &[Suspect]) -> Amount {
        let kept = |site: &Site| {
            self.holdings.as_ref().map_or_else(|| kept(site), |held| held.get(&site.id).copied().unwrap_or_default())
        };
        sites.iter().map(|suspect| kept(suspect.site)).sum()
    }
}

/// A line that leaks.
pub struct Leak<'a> {
    pub sites: Vec<Suspect<'a>>,
    /// That of the site which gained most.
    pub growth: Growth,
    pub amount: Amount,
    bytes_per_second: Option<f64>,
}

pub fn summed_history(case: &Case, sites: &[Suspect]) -> Vec<Range> {
    let Some((first, others)) = sites.split_first() else { return Vec::new() };
    let mut sum = case.recording.history(first.site);
    others.iter().for_each(|suspect| Range::add_all(&mut sum, &case.recording.history(suspect.site)));
    sum
}

/// Whether a site's last blocks are exactly as large as its average one. A few such blocks cannot have grown, and most
/// sites are like that, so their histories need not be read.
fn has_one_size(Suspect { site, .. }: &Suspect) -> bool {
    let (all, last) = (site.allocated, site.after_last_allocation);
    u128::from(all.bytes) * u128::from(last.blocks) == u128::from(last.bytes) * u128::from(all.blocks)
}

/// The growth in the summed history of `sites`, and whether it is a leak.
fn growth_in(case: &Case, excuses: &Excuses, moment: &Moment, sites: &[Suspect]) -> Option<(Growth, bool)> {
    let until = sites.iter().map(|suspect| suspect.site.last_allocation_clock).max()?.min(moment.clock);
    let amount = moment.kept_by(sites);
    // A site that stopped with much of the work still to come was filling something.
    if until < moment.clock - moment.clock / 4
        || amount.blocks <= sites.iter().map(other_pools::frees_in_waiting).max()?
    {
        return None;
    }
    // A clean-up that frees only the latest blocks must not make the growth before it look levelled off.
    let before_clean_up = sites.iter().map(|suspect| suspect.site.after_last_allocation).sum::<Amount>();
    if !moment.is_error() && before_clean_up.blocks < growth::MIN_RISES as u64 && sites.iter().all(has_one_size) {
        return None;
    }
    let final_bytes = if moment.is_error() { amount.bytes } else { before_clean_up.bytes };
    let history = &summed_history(case, sites);
    let growth = growth::find(&case.recording.grid, history, until, final_bytes)?;
    Some((growth, !excuses.cover(&Growing { sites, growth, until, moment })))
}

/// Every line that was leaking at `moment`, the largest first.
pub fn find<'a>(case: &'a Case, moment: &Moment) -> Vec<Leak<'a>> {
    let (excuses, timeline) = (Excuses::new(case), case.recording.timeline_ms());
    let ms_at = |clock| {
        case.recording
            .grid
            .buckets()
            .zip(&timeline)
            .take_while(|(bucket, _)| bucket.start <= clock)
            .last()
            .map(|(_, &ms)| ms)
    };
    let rate = |growth: &Growth| {
        let ms = ms_at(growth.last_rise)?.checked_sub(ms_at(growth.since)?).filter(|&ms| ms > 0)?;
        Some(growth.gained_bytes as f64 * 1000.0 / ms as f64)
    };
    let leak_at_line = |line: Vec<Suspect<'a>>| {
        let (mut leaking, mut rest, mut growths) = (Vec::new(), Vec::new(), Vec::new());
        for suspect in line {
            match growth_in(case, &excuses, moment, &[suspect]) {
                Some((growth, true)) => {
                    leaking.push(suspect);
                    growths.push(growth);
                }
                // In a sum with other sites it would lose its excuse.
                Some((_, false)) => {}
                None => rest.push(suspect),
            }
        }
        if let Some((spread, true)) = (rest.len() > 1).then(|| growth_in(case, &excuses, moment, &rest)).flatten() {
            leaking.append(&mut rest);
            growths.push(spread);
        }
        let growth = *growths.iter().max_by_key(|growth| growth.gained_bytes)?;
        Some(Leak {
            amount: moment.kept_by(&leaking),
            sites: leaking,
            growth,
            bytes_per_second: growths.iter().map(rate).sum(),
        })
    };
    let candidates =
        case.suspects().filter(|suspect| suspect.site.kind.is_in_use() && moment.kept_by(&[*suspect]).blocks > 0);
    let mut leaks: Vec<_> = super::by_line(candidates).into_iter().filter_map(leak_at_line).collect();
    leaks.sort_by_key(|leak| std::cmp::Reverse(leak.amount.bytes));
    leaks
}

fn advice(largest: &Suspect, holding: &holders::Holding) -> &'static str {
    if let Some(advice) = holding.keeper.advice() {
        return advice;
    }
    match (largest.site.kind.layer, largest.site.kind.memory) {
        (_, Memory::Pinned) => "This is page-locked host memory. Free or reuse each buffer once its copy is done.",
        _ if largest.purpose == Purpose::Workspace => {
            "A library's handles or plans pile up. Destroy each, or make one and reuse it."
        }
        (Layer::Cuda, _) if holding.paths.is_empty() => {
            "Free these blocks on every path, early returns and errors included, or allocate once and reuse."
        }
        (Layer::PyTorch, _) => "Drop the references, bound the container, or keep .cpu() copies instead.",
        (Layer::CuPy, _) => "Drop the references, bound the container, or keep .get() copies instead.",
        (Layer::Jax, _) => "Drop the references, bound the container, or keep jax.device_get() copies instead.",
        (Layer::MxNet, _) => "Drop the references, bound the container, or keep .asnumpy() copies instead.",
        _ => "Drop the references, bound the container, or keep copies on the host instead.",
    }
}

impl Leak<'_> {
    pub fn finding(&self, case: &Case, kind: Verdict) -> Option<Finding> {
        let allocated = self.sites.iter().map(|suspect| suspect.site.allocated).sum::<Amount>();
        let freed = match allocated.less(self.amount).blocks {
            0 => "none freed".into(),
            freed => format!("{freed} others freed"),
        };
        let largest = self.sites.iter().max_by_key(|suspect| kept(suspect.site).bytes)?;
        let ending =
            if kind == Verdict::Leak && had_final_release(largest.site) { " until the end of the work" } else { "" };
        let evidence = format!("{}, {}, {freed}{ending}", count(self.amount.blocks, "block"), size(self.amount.bytes));
        let holding = holders::of_pile(case, &self.sites);
        let finding = largest.finding(kind, self.amount, evidence, advice(largest, &holding).into());
        Some(Finding { held_by: holding.paths, bytes_per_second: self.bytes_per_second, ..finding })
    }
}
