//! Which lines leak: growth that has no excuse.

use super::cutoff::{Cutoff, had_final_release, kept};
use super::excuses::{Excuses, Growing};
use super::growth::{self, Growth};
use super::{NamedRecording, NamedSite, holders, other_pools};
use crate::model::{Finding, Purpose, Verdict};
use crate::words::{count, size};
use gpuleak_recording::{Amount, Layer, Memory, Range};

/// A line that leaks.
pub struct Leak<'a> {
    pub sites: Vec<NamedSite<'a>>,
    /// That of the site which gained most.
    pub growth: Growth,
    pub amount: Amount,
    bytes_per_second: Option<f64>,
}

pub fn summed_history(run: &NamedRecording, sites: &[NamedSite]) -> Vec<Range> {
    let Some((first, others)) = sites.split_first() else { return Vec::new() };
    let mut sum = run.recording.history(first.site);
    others.iter().for_each(|named| Range::add_all(&mut sum, &run.recording.history(named.site)));
    sum
}

/// Whether a site's last blocks are exactly as large as its average one. A few such blocks cannot have grown, and most
/// sites are like that, so their histories need not be read.
fn has_one_size(NamedSite { site, .. }: &NamedSite) -> bool {
    let (all, last) = (site.allocated, site.after_last_allocation);
    u128::from(all.bytes) * u128::from(last.blocks) == u128::from(last.bytes) * u128::from(all.blocks)
}

/// The growth in the summed history of `sites`, and whether it is a leak.
fn growth_in(run: &NamedRecording, excuses: &Excuses, cutoff: &Cutoff, sites: &[NamedSite]) -> Option<(Growth, bool)> {
    let until = sites.iter().map(|named| named.site.last_allocation_clock).max()?.min(cutoff.clock);
    let amount = cutoff.kept_by(sites);
    // A site that stopped with much of the work still to come was filling something.
    if until < cutoff.clock - cutoff.clock / 4
        || amount.blocks <= sites.iter().map(other_pools::frees_in_waiting).max()?
    {
        return None;
    }
    // A clean-up that frees only the latest blocks must not make the growth before it look levelled off.
    let before_clean_up = sites.iter().map(|named| named.site.after_last_allocation).sum::<Amount>();
    if !cutoff.is_error() && before_clean_up.blocks < growth::MIN_RISES as u64 && sites.iter().all(has_one_size) {
        return None;
    }
    let final_bytes = if cutoff.is_error() { amount.bytes } else { before_clean_up.bytes };
    let history = &summed_history(run, sites);
    let growth = growth::find(&run.recording.grid, history, until, final_bytes)?;
    Some((growth, !excuses.cover(&Growing { sites, growth, until, cutoff })))
}

/// Every line that was leaking at `moment`, the largest first.
pub fn find<'a>(run: &'a NamedRecording, cutoff: &Cutoff) -> Vec<Leak<'a>> {
    let (excuses, timeline) = (Excuses::new(run), run.recording.timeline_ms());
    let ms_at = |clock| {
        run.recording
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
    let leak_at_line = |line: Vec<NamedSite<'a>>| {
        let (mut leaking, mut rest, mut growths) = (Vec::new(), Vec::new(), Vec::new());
        for named in line {
            match growth_in(run, &excuses, cutoff, &[named]) {
                Some((growth, true)) => {
                    leaking.push(named);
                    growths.push(growth);
                }
                // In a sum with other sites it would lose its excuse.
                Some((_, false)) => {}
                None => rest.push(named),
            }
        }
        if let Some((spread, true)) = (rest.len() > 1).then(|| growth_in(run, &excuses, cutoff, &rest)).flatten() {
            leaking.append(&mut rest);
            growths.push(spread);
        }
        let growth = *growths.iter().max_by_key(|growth| growth.gained_bytes)?;
        Some(Leak {
            amount: cutoff.kept_by(&leaking),
            sites: leaking,
            growth,
            bytes_per_second: growths.iter().map(rate).sum(),
        })
    };
    let candidates = run.sites().filter(|named| named.site.kind.is_in_use() && cutoff.kept_by(&[*named]).blocks > 0);
    let mut leaks: Vec<_> = super::by_line(candidates).into_iter().filter_map(leak_at_line).collect();
    leaks.sort_by_key(|leak| std::cmp::Reverse(leak.amount.bytes));
    leaks
}

fn advice(largest: &NamedSite, holding: &holders::MainHolders) -> String {
    if let Some(advice) = holders::advice(holding.kind) {
        return advice.into();
    }
    match (largest.site.kind.layer, largest.site.kind.memory) {
        (_, Memory::Pinned) => "This is page-locked host memory. Free or reuse each buffer once its copy is done.",
        _ if largest.purpose == Purpose::Workspace => {
            "A library's handles or plans pile up. Destroy each, or make one and reuse it."
        }
        (Layer::Cuda, _) if holding.paths.is_empty() => {
            "Free these blocks on every path, early returns and errors included, or allocate once and reuse."
        }
        (layer, _) => {
            return format!("Drop the references, bound the container, or keep {} instead.", layer.facts().host_copies);
        }
    }
    .into()
}

impl Leak<'_> {
    pub fn finding(&self, run: &NamedRecording, kind: Verdict) -> Option<Finding> {
        let allocated = self.sites.iter().map(|named| named.site.allocated).sum::<Amount>();
        let freed = match allocated.less(self.amount).blocks {
            0 => "none freed".into(),
            freed => format!("{freed} others freed"),
        };
        let largest = self.sites.iter().max_by_key(|named| kept(named.site).bytes)?;
        let ending =
            if kind == Verdict::Leak && had_final_release(largest.site) { " until the end of the work" } else { "" };
        let evidence = format!("{}, {}, {freed}{ending}", count(self.amount.blocks, "block"), size(self.amount.bytes));
        let holding = holders::of_pile(run, &self.sites);
        let finding = largest.finding(kind, self.amount, evidence, advice(largest, &holding));
        Some(Finding { held_by: holding.paths, bytes_per_second: self.bytes_per_second, ..finding })
    }
}
