//! Memory over time, by line. Buckets are all of one width, since a floor over a narrower one is not comparable.

use super::names::Names;
use super::sites;
use gpuleak_recording::Role;
use gpuleak_recording::read::{self, Recording};
use gpuleak_report::grouped;
use gpuleak_report::model::{Process, Site};
use serde_json::{Value, json};

/// As many as the page has colours for.
const LINES: usize = 8;

/// The wide bucket that each bucket of the recording lies in.
fn columns(recording: &Recording) -> Vec<u64> {
    recording.grid.buckets().map(|bucket| bucket.start / recording.grid.coarse_width()).collect()
}

/// The edges of the buckets, in allocations and in seconds.
pub fn axis(recording: &Recording, process: &Process) -> Value {
    let mut starts: Vec<_> = columns(recording).into_iter().zip(recording.timeline_ms()).collect();
    starts.dedup_by_key(|&mut (column, _)| column);
    let clocks = starts.iter().map(|(column, _)| column * recording.grid.coarse_width());
    let end_ms = process.end.last_seen_unix_ms.saturating_sub(process.began_unix_ms);
    let seconds = starts.iter().map(|&(_, ms)| ms).chain([end_ms]).scan(0, |latest_ms, ms| {
        *latest_ms = ms.max(*latest_ms);
        Some(*latest_ms as f64 / 1000.0)
    });
    json!({"clock": clocks.chain([recording.grid.clock() + 1]).collect::<Value>(), "seconds": seconds.collect::<Value>()})
}

/// The sums of these sites' floors and of their ceilings, in each bucket.
fn band<'a>(recording: &Recording, sites: impl Iterator<Item = &'a read::Site>) -> Value {
    let columns = columns(recording);
    let widths: Vec<_> = columns.chunk_by(|a, b| a == b).map(<[u64]>::len).collect();
    let (mut least, mut most) = (vec![0u64; widths.len()], vec![0u64; widths.len()]);
    for site in sites {
        let mut history = recording.history(site).into_iter();
        for (column, &width) in widths.iter().enumerate() {
            let ranges = history.by_ref().take(width).map(|range| (range.least, range.greatest));
            let (floor, ceiling) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
            least[column] = least[column].saturating_add(floor);
            most[column] = most[column].saturating_add(ceiling);
        }
    }
    json!({"least": least, "most": most})
}

/// A band for each of the largest lines and one for the rest. Pools' segments contain those, so they stand apart.
pub fn stacked<'a>(recording: &Recording, process: &Process, all: &[&'a Site], names: &mut Names<'a>) -> Value {
    let recorded = |site: &&Site| {
        recording.sites.binary_search_by_key(&site.id, |it| it.id).ok().map(|index| &recording.sites[index])
    };
    let mut lines = grouped(all.iter().copied(), |&site| &site.place);
    lines.sort_by_cached_key(|line| sites::importance(process, &line[0].place, sites::total(line)));
    let (largest, rest) = lines.split_at(LINES.min(lines.len()));
    let named = |line: &Vec<&'a Site>| json!({"line": names.line(&line[0].place), "bytes": band(recording, line.iter().filter_map(recorded))});
    let mut bands: Vec<_> = largest.iter().map(named).collect();
    if !rest.is_empty() {
        bands.push(
            json!({"otherLines": rest.len(), "bytes": band(recording, rest.iter().flatten().filter_map(recorded))}),
        );
    }
    let here = (Role::Segment, all[0].memory, all[0].device);
    let mut segments =
        recording.sites.iter().filter(|it| (it.kind.role, it.kind.memory, it.kind.device) == here).peekable();
    json!({"bands": bands, "pools": segments.peek().is_some().then(|| band(recording, segments))})
}
