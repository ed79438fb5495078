//! The table of sites: the largest, and one row for the rest.

use super::names::Names;
use gpuleak_report::model::{Place, Process, Purpose, Site};
use gpuleak_report::words;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// Live bytes, bytes at the peak, bytes ever allocated, live blocks and allocations. The page knows this order.
pub type Figures = [u64; 5];
pub const LIVE: usize = 0;
pub const AT_PEAK: usize = 1;

pub fn figures(site: &Site) -> Figures {
    [site.live_bytes, site.bytes_at_peak, site.allocated_bytes, site.live_blocks, site.allocations]
}

pub fn add(sum: Figures, more: Figures) -> Figures {
    std::array::from_fn(|index| sum[index].saturating_add(more[index]))
}

pub fn total(sites: &[&Site]) -> Figures {
    sites.iter().copied().map(figures).fold(Figures::default(), add)
}

/// Sorts the line of the first finding first, and then what holds the most.
pub fn importance(process: &Process, place: &Place, figures: Figures) -> impl Ord + use<> {
    let is_blamed = process.findings.first().is_some_and(|first| *first.place == *place);
    Reverse((is_blamed, figures[LIVE].max(figures[AT_PEAK]), figures))
}

pub fn table<'a>(process: &Process, sites: &[&'a Site], limit: usize, names: &mut Names<'a>) -> Value {
    let mut sorted = sites.to_vec();
    sorted.sort_by_cached_key(|site| importance(process, &site.place, figures(site)));
    let (listed, rest) = sorted.split_at(limit.min(sorted.len()));
    let row = |&site: &&'a Site| {
        json!({
            "line": names.line(&site.place),
            "from": site.call.as_deref().unwrap_or(site.layer.title()),
            "purpose": (site.purpose != Purpose::Other).then(|| words::purpose(site.purpose)),
            "heldBy": site.held_by,
            "figures": figures(site),
            "stack": names.stack(&site.stack),
        })
    };
    json!({"rows": listed.iter().map(row).collect::<Value>(), "omitted": rest.len(), "rest": total(rest), "total": total(sites)})
}
