//! What the memory is: by purpose, module and shape at the peak, and how much of it is idle.

use super::names::Names;
use gpuleak_report::grouped;
use gpuleak_report::model::{MakerBytes, Makeup, OutOfMemory, Process, ShapeBytes, Site, Verdict};
use gpuleak_report::words;
use serde_json::{Value, json};
use std::cmp::Reverse;

const ROWS: usize = 8;
const SHAPES_OF_A_MODULE: usize = 2;

/// `moment` completes the title "What the memory is".
pub fn describe(makeup: &Makeup, moment: &str, limit: usize) -> Option<Value> {
    let module = |row: &MakerBytes| {
        let its = makeup.by_shape.iter().filter(|shape| shape.made_by.contains(&row.name));
        let shapes = its.filter_map(|shape| shape.shape.text()).take(SHAPES_OF_A_MODULE);
        json!({"name": row.name, "bytes": row.bytes, "aside": shapes.collect::<Vec<_>>().join(", ")})
    };
    let shape =
        |row: &ShapeBytes| json!({"name": words::arrays(row), "bytes": row.bytes, "aside": row.made_by.join(", ")});
    let purposes = makeup.by_purpose.iter().map(|it| json!({"name": words::purpose(it.purpose), "bytes": it.bytes}));
    makeup.by_shape.iter().any(|row| row.shape.shape.is_some()).then(|| {
        json!({
            "moment": moment,
            "purposes": purposes.collect::<Value>(),
            "modules": makeup.by_module.iter().take(ROWS.min(limit)).map(module).collect::<Value>(),
            "shapes": makeup.by_shape.iter().take(ROWS.min(limit)).map(shape).collect::<Value>(),
        })
    })
}

fn total(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

/// For an error that idle memory caused, as its findings have it. Else at the end, if any use was seen.
pub fn use_of<'a>(
    process: &'a Process,
    sites: &[&'a Site],
    error: Option<&OutOfMemory>,
    names: &mut Names<'a>,
) -> Option<Value> {
    if let Some(error) = error.filter(|_| process.verdict == Verdict::OomRetained) {
        let idle = || process.findings.iter().filter(|it| it.kind == Verdict::OomRetained && !it.is_request);
        let idle_bytes = total(idle().map(|it| it.amount.bytes));
        let lines = idle()
            .take(ROWS)
            .map(|it| json!({"line": names.line(&it.place), "bytes": it.amount.bytes, "heldBy": it.held_by}));
        return Some(json!({
            "moment": "at the error",
            "usedBytes": error.in_use_bytes.saturating_sub(idle_bytes),
            "idleBytes": idle_bytes,
            "unknownBytes": 0,
            "missingBytes": error.shortfall_bytes,
            "lines": lines.collect::<Value>(),
        }));
    }
    let with = |idle: Option<bool>| sites.iter().copied().filter(move |site| site.idle == idle && site.live_bytes > 0);
    let [used_bytes, idle_bytes, unknown_bytes] =
        [Some(false), Some(true), None].map(|idle| total(with(idle).map(|it| it.live_bytes)));
    let mut lines = grouped(with(Some(true)), |&site| &site.place);
    let bytes = |line: &[&Site]| total(line.iter().map(|site| site.live_bytes));
    lines.sort_by_cached_key(|line| Reverse(bytes(line)));
    let line = |line: &Vec<&'a Site>| json!({"line": names.line(&line[0].place), "bytes": bytes(line), "heldBy": line[0].held_by});
    (used_bytes > 0 || idle_bytes > 0).then(|| {
        json!({
            "moment": "at the end",
            "usedBytes": used_bytes,
            "idleBytes": idle_bytes,
            "unknownBytes": unknown_bytes,
            "lines": lines.iter().take(ROWS).map(line).collect::<Value>(),
        })
    })
}
