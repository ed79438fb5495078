//! The table of sites: the largest, and one row for the rest.

use super::names::Names;
use gpuleak_report::model::{Finding, OutOfMemory, Place, Process, Purpose, Site, Verdict};
use gpuleak_report::words;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// Live bytes, bytes at the peak, bytes ever allocated, live blocks and allocations. The page knows this order.
pub type Figures = [u64; 5];
pub const LIVE: usize = 0;
pub const AT_PEAK: usize = 1;
const BLAMED_LINES: usize = 4;

pub fn figures(site: &Site) -> Figures {
    [site.live_bytes, site.bytes_at_peak, site.allocated_bytes, site.live_blocks, site.allocations]
}

pub fn add(sum: Figures, more: Figures) -> Figures {
    std::array::from_fn(|index| sum[index].saturating_add(more[index]))
}

pub fn total(sites: &[&Site]) -> Figures {
    sites.iter().copied().map(figures).fold(Figures::default(), add)
}

/// Sorts the lines of the findings first, in their order, and then what holds the most.
pub fn importance(process: &Process, place: &Place, figures: Figures) -> impl Ord + use<> {
    let blamed = process.findings.iter().take(BLAMED_LINES).position(|finding| *finding.place == *place);
    let held_bytes = figures[LIVE].max(figures[AT_PEAK]);
    // A blamed line's other stacks, which hold nothing, are no answer.
    let blamed = blamed.filter(|_| held_bytes > 0);
    (blamed.unwrap_or(BLAMED_LINES), Reverse((held_bytes, figures)))
}

/// A walk finds the tensor that keeps a graph, which may be long gone, while the memory is that of other sites.
fn holders<'a>(process: &'a Process, site: &'a Site) -> &'a [String] {
    let is_of = |finding: &&Finding| {
        let mut lines = finding.other_lines.iter().map(|line| &line.place).chain([&finding.place]);
        !finding.is_request && !finding.held_by.is_empty() && lines.any(|place| *place == site.place)
    };
    match process.findings.iter().take(BLAMED_LINES).find(is_of) {
        _ if site.live_bytes == 0 && site.bytes_at_peak == 0 => &[],
        Some(finding) if site.held_by.is_empty() => &finding.held_by,
        _ => &site.held_by,
    }
}

pub fn table<'a>(
    process: &Process,
    sites: &[&'a Site],
    error: Option<&OutOfMemory>,
    limit: usize,
    names: &mut Names<'a>,
) -> Value {
    let pinned_by = error.filter(|_| process.verdict == Verdict::OomFragmentation).map_or(&[][..], |it| &it.pinned_by);
    let mut sorted = sites.to_vec();
    sorted.sort_by_cached_key(|site| importance(process, &site.place, figures(site)));
    let (listed, rest) = sorted.split_at(limit.min(sorted.len()));
    let row = |&site: &&'a Site| {
        json!({
            "line": names.line(&site.place),
            "from": site.call.as_deref().unwrap_or(site.layer.title()),
            "purpose": (site.purpose != Purpose::Other).then(|| words::purpose(site.purpose)),
            "heldBy": holders(process, site),
            "pinsBytes": pinned_by.iter().find(|line| line.place == site.place).map(|line| line.bytes),
            "figures": figures(site),
            "stack": names.stack(&site.stack),
        })
    };
    json!({"rows": listed.iter().map(row).collect::<Value>(), "omitted": rest.len(), "rest": total(rest), "total": total(sites)})
}
