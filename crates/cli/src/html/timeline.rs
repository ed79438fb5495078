//! Memory over time, by line. Buckets are joined into columns, as a short bucket's minimum may include a temporary.

use super::names::Names;
use super::space::{Band, Space};
use gpuleak_recording::Role;
use gpuleak_recording::read::{self, Recording};
use gpuleak_report::model::{Process, Site};
use serde_json::{Value, json};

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
    json!({"clock": clocks.chain([recording.grid.clock()]).collect::<Value>(), "seconds": seconds.collect::<Value>()})
}

/// The sums of these sites' floors and of their ceilings, in each column. No sum is above `most_bytes`.
fn history<'a>(recording: &Recording, sites: impl Iterator<Item = &'a read::Site>, most_bytes: u64) -> Value {
    let columns = columns(recording);
    let ends = columns.iter().copied().skip(1).chain([recording.grid.buckets().count()]);
    let (widths, mut end_bytes): (Vec<_>, _) =
        (columns.iter().zip(ends).map(|(start, end)| end - start).collect(), 0u64);
    let (mut least, mut most) = (vec![0u64; widths.len()], vec![0u64; widths.len()]);
    for site in sites {
        end_bytes = end_bytes.saturating_add(site.live.bytes);
        let mut buckets = recording.history(site).into_iter();
        for (column, &width) in widths.iter().enumerate() {
            let ranges = buckets.by_ref().take(width).map(|range| (range.least, range.greatest));
            let (floor, ceiling) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
            least[column] = least[column].saturating_add(floor);
            most[column] = most[column].saturating_add(ceiling).min(most_bytes);
        }
    }
    json!({"least": least, "most": most, "end": end_bytes})
}

/// The history of each band, and separately that of pools' segments, since those contain the bands' arrays.
pub fn stacked<'a>(recording: &Recording, space: &Space, bands: &[Band<'a>], names: &mut Names<'a>) -> Value {
    let recorded = |site: &&Site| {
        recording.sites.binary_search_by_key(&site.id, |it| it.id).ok().map(|index| &recording.sites[index])
    };
    let account = recording.accounts.iter().find(|it| (it.memory, it.device) == (space.memory, space.device));
    let (peak_bytes, cuda_peak_bytes) = account.map_or((u64::MAX, u64::MAX), |it| (it.peak_bytes, it.cuda_peak_bytes));
    let describe = |it: &Band<'a>| {
        json!({
            "finding": it.finding,
            "line": it.place.map(|place| names.line(place)),
            "lineCount": it.lines,
            "bytes": history(recording, it.sites.iter().filter_map(recorded), peak_bytes),
        })
    };
    let here = (Role::Segment, space.memory, space.device);
    let mut segments =
        recording.sites.iter().filter(|it| (it.kind.role, it.kind.memory, it.kind.device) == here).peekable();
    json!({
        "bands": bands.iter().map(describe).collect::<Value>(),
        "pools": segments.peek().is_some().then(|| history(recording, segments, cuda_peak_bytes)),
    })
}
