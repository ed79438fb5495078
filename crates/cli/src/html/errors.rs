//! Out-of-memory errors, with the map of the pool that refused.

use super::names::Names;
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{Holes, Segment};
use gpuleak_recording::read::Recording;
use gpuleak_report::model::{OutOfMemory, Place, Process};
use gpuleak_report::out_of_memory_events;
use gpuleak_report::words;
use serde_json::{Value, json};
use std::collections::HashMap;

const LINES: usize = 5;
/// A pool's map takes about as much of the page's size budget as this many sites.
const SITES_PER_MAP: usize = 100;

/// Each piece is its bytes and its line, or its bytes alone for a hole.
fn map<'a>(holes: &Holes, places: &HashMap<RecordId, &'a Place>, names: &mut Names<'a>) -> Value {
    let mut piece = |&(site, bytes): &(RecordId, u64)| match site {
        RecordId::NONE => json!([bytes]),
        _ => json!([bytes, places.get(&site).map(|place| names.line(place))]),
    };
    let segment =
        |it: &Segment| json!({"bytes": it.bytes, "pieces": it.pieces.iter().map(&mut piece).collect::<Value>()});
    json!({
        "segments": holes.segments.iter().map(segment).collect::<Value>(),
        "freeBytes": holes.free_bytes,
        "unmappedSegments": holes.unmapped_segments,
        "unmappedBytes": holes.unmapped_bytes,
    })
}

/// The errors, the latest first, which is also the order in which they get room for a map.
pub fn describe<'a>(recording: &Recording, process: &'a Process, limit: usize, names: &mut Names<'a>) -> Value {
    let places = process.sites.iter().map(|site| (site.id, &*site.place)).collect();
    let events = out_of_memory_events(recording);
    let mut maps_left = limit.saturating_add(SITES_PER_MAP * 3 / 4) / SITES_PER_MAP;
    let describe = |error: &'a OutOfMemory| {
        let noted = events.iter().find(|noted| noted.number == error.number)?;
        let holes = noted.holes.as_ref().filter(|holes| !holes.segments.is_empty());
        let shown = holes.filter(|_| maps_left > 0);
        maps_left -= usize::from(shown.is_some());
        let shares = error.shares().map(|it| json!({"name": words::purpose(it.purpose), "bytes": it.bytes}));
        Some(json!({
            "number": error.number,
            "clock": noted.clock,
            "seconds": error.seconds,
            "memory": error.memory,
            "device": error.device,
            "where": words::whereabouts(error.memory, error.device),
            "layer": error.layer.title(),
            "line": names.line(&error.place),
            "recovered": error.recovered,
            "requestBytes": error.request_bytes,
            "inUseBytes": error.in_use_bytes,
            "shortfallBytes": error.shortfall_bytes,
            "cardFreeBytes": error.card_free_bytes,
            "largestHoleBytes": error.largest_hole_bytes,
            "shares": shares.collect::<Value>(),
            "holdings": names.holdings(&error.holdings, LINES),
            "pinnedBy": names.holdings(&error.pinned_by, LINES),
            "stack": names.stack(&error.stack),
            "map": shown.map(|holes| map(holes, &places, names)),
            "isMapOmitted": holes.is_some() && shown.is_none(),
        }))
    };
    process.out_of_memory.iter().rev().take(limit).filter_map(describe).collect()
}
