//! Memory over time, by line. A floor over few allocations can be a passing array, so buckets are joined into columns.

use super::names::Names;
use super::sites;
use gpuleak_recording::Role;
use gpuleak_recording::read::{self, Recording};
use gpuleak_report::grouped;
use gpuleak_report::model::{Process, Site};
use serde_json::{Value, json};

/// As many as the page has colours for.
const LINES: usize = 8;

/// The first bucket of each column. That is a wide bucket of the grid, or a part of one that took a long time.
fn columns(recording: &Recording) -> Vec<usize> {
    const SHORTEST_PARTS: u64 = 64;
    let (times, width) = (recording.timeline_ms(), recording.grid.coarse_width());
    let least_ms =
        (recording.last_seen_unix_ms().saturating_sub(recording.process.began_unix_ms) / SHORTEST_PARTS).max(20);
    let was_slow = |index: usize| index > 0 && times[index].saturating_sub(times[index - 1]) >= least_ms;
    let buckets = recording.grid.buckets().enumerate();
    buckets
        .filter(|(index, it)| {
            it.start % width == 0 || was_slow(*index) || *index + 1 < times.len() && was_slow(*index + 1)
        })
        .map(|it| it.0)
        .collect()
}

/// The edges of the columns, in allocations and in seconds.
pub fn axis(recording: &Recording, process: &Process) -> Value {
    let buckets: Vec<_> = recording.grid.buckets().map(|it| it.start).zip(recording.timeline_ms()).collect();
    let starts: Vec<_> = columns(recording).into_iter().map(|index| buckets[index]).collect();
    let clocks = starts.iter().map(|&(clock, _)| clock);
    let end_ms = process.end.last_seen_unix_ms.saturating_sub(process.began_unix_ms);
    let seconds = starts.iter().map(|&(_, ms)| ms).chain([end_ms]).scan(0, |latest_ms, ms| {
        *latest_ms = ms.max(*latest_ms);
        Some(*latest_ms as f64 / 1000.0)
    });
    json!({"clock": clocks.chain([recording.grid.clock() + 1]).collect::<Value>(), "seconds": seconds.collect::<Value>()})
}

/// The sums of these sites' floors and of their ceilings, in each column. No sum is above `most_bytes`.
fn band<'a>(recording: &Recording, sites: impl Iterator<Item = &'a read::Site>, most_bytes: u64) -> Value {
    let columns = columns(recording);
    let ends = columns.iter().copied().skip(1).chain([recording.grid.buckets().count()]);
    let (widths, mut end_bytes): (Vec<_>, _) =
        (columns.iter().zip(ends).map(|(start, end)| end - start).collect(), 0u64);
    let (mut least, mut most) = (vec![0u64; widths.len()], vec![0u64; widths.len()]);
    for site in sites {
        end_bytes = end_bytes.saturating_add(site.live.bytes);
        let mut history = recording.history(site).into_iter();
        for (column, &width) in widths.iter().enumerate() {
            let ranges = history.by_ref().take(width).map(|range| (range.least, range.greatest));
            let (floor, ceiling) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
            least[column] = least[column].saturating_add(floor);
            most[column] = most[column].saturating_add(ceiling).min(most_bytes);
        }
    }
    json!({"least": least, "most": most, "end": end_bytes})
}

/// A band for each of the largest lines and one for the rest. Pools' segments contain those, so they stand apart.
pub fn stacked<'a>(recording: &Recording, process: &Process, all: &[&'a Site], names: &mut Names<'a>) -> Value {
    let recorded = |site: &&Site| {
        recording.sites.binary_search_by_key(&site.id, |it| it.id).ok().map(|index| &recording.sites[index])
    };
    let account = recording.accounts.iter().find(|it| (it.memory, it.device) == (all[0].memory, all[0].device));
    let (peak_bytes, cuda_peak_bytes) = account.map_or((u64::MAX, u64::MAX), |it| (it.peak_bytes, it.cuda_peak_bytes));
    let mut lines = grouped(all.iter().copied(), |&site| &site.place);
    lines.sort_by_cached_key(|line| sites::importance(process, &line[0].place, sites::total(line)));
    let (largest, rest) = lines.split_at(LINES.min(lines.len()));
    let named = |line: &Vec<&'a Site>| json!({"line": names.line(&line[0].place), "bytes": band(recording, line.iter().filter_map(recorded), peak_bytes)});
    let mut bands: Vec<_> = largest.iter().map(named).collect();
    if !rest.is_empty() {
        bands.push(
            json!({"otherLines": rest.len(), "bytes": band(recording, rest.iter().flatten().filter_map(recorded), peak_bytes)}),
        );
    }
    let here = (Role::Segment, all[0].memory, all[0].device);
    let mut segments =
        recording.sites.iter().filter(|it| (it.kind.role, it.kind.memory, it.kind.device) == here).peekable();
    json!({"bands": bands, "pools": segments.peek().is_some().then(|| band(recording, segments, cuda_peak_bytes))})
}
