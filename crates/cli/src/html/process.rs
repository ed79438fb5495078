//! One process in full. No list in it is longer than `limit` allows.

use super::names::Names;
use super::space::Space;
use super::{errors, findings, fit, flame, makeup, sites, step, timeline};
use gpuleak_recording::Memory;
use gpuleak_recording::events::Event;
use gpuleak_recording::read::Recording;
use gpuleak_report::model::{CardRow, Device, How, Mark, Process, RowKind};
use gpuleak_report::views::summary;
use gpuleak_report::words;
use serde_json::{Value, json};

const ITEMS: usize = 20;
const DEEPEST_STACK: usize = 200;
const LINES_PER_ROW: usize = 3;
/// The most spaces shown, enough for every kind of memory on 16 GPUs.
const MOST_SPACES: usize = 48;

fn card<'a>(device: &'a Device, names: &mut Names<'a>) -> Value {
    let row = |row: &'a CardRow| {
        // The lines that grew a pool say nothing about what is cached now.
        let lines = names.holdings(&row.lines, if row.kind == RowKind::Cache { 0 } else { LINES_PER_ROW });
        json!({"kind": row.kind, "name": row.name, "bytes": row.bytes, "lines": lines})
    };
    json!({
        "index": device.index,
        "name": device.name,
        "totalBytes": device.total_bytes,
        "capBytes": device.binding_cap_bytes(),
        "processBytes": device.card.process_bytes,
        "rows": device.card.rows.iter().map(row).collect::<Value>(),
        "asleepBytes": device.asleep_bytes,
        "caveat": device.card.caveat,
        "earlierAtSeconds": device.card.earlier_at_seconds,
    })
}

fn space<'a>(
    recording: &Recording,
    last_events: &[Event],
    process: &Process,
    space: &Space<'a>,
    limit: usize,
    names: &mut Names<'a>,
) -> Value {
    let (memory, device, bands) = (space.memory, space.device, space.bands());
    let account = recording.accounts.iter().find(|account| (account.memory, account.device) == (memory, device));
    let card = process.devices.iter().find(|it| memory == Memory::Device && Some(it.index) == device);
    let of_fit = process.fit.makeup.as_ref().filter(|_| card.is_some() && process.fit.device == device);
    let makeup = (of_fit.map(|it| (it, "at a step's peak")))
        .or(space.error.map(|(it, _)| (&it.makeup, "at the error")))
        .or(card.map(|it| (&it.peak_makeup, "at the peak")));
    json!({
        "where": words::whereabouts(memory, device),
        "memory": memory,
        "device": device,
        "hasError": space.error.is_some(),
        "peakBytes": account.map(|account| account.peak_bytes),
        "totalBytes": card.and_then(|card| card.total_bytes),
        "capBytes": card.and_then(Device::binding_cap_bytes),
        "limitBytes": card.and_then(Device::limit_bytes),
        "timeline": timeline::stacked(recording, space, &bands, names),
        "step": step::describe(recording, last_events, space, &bands, process.fit.measured, limit, names),
        "makeup": makeup.and_then(|(makeup, moment)| makeup::describe(makeup, moment, limit)),
        "flame": flame::tree(space, limit * 2),
        "sites": sites::table(space, limit, names),
    })
}

fn ending(process: &Process) -> String {
    let host = process.end.host_memory.as_ref().filter(|host| host.at_limit && process.end.how == How::Killed);
    let cause = host.map(|host| format!(", with host memory at its limit of {}", words::size(host.limit_bytes)));
    summary::ending(process) + &cause.unwrap_or_default()
}

pub fn describe<'a>(recording: &'a Recording, process: &'a Process, limit: usize) -> Value {
    let (names, items) = (&mut Names::new(limit.clamp(8, DEEPEST_STACK)), limit.min(ITEMS));
    let (findings, omitted_findings) = findings::describe(process, items, names);
    let mut spaces = Space::all(recording, process);
    let omitted_spaces = spaces.split_off(spaces.len().min(limit).min(MOST_SPACES)).len();
    let last_events = recording.before_end().events;
    let limit_each = limit.div_ceil(spaces.len().max(1));
    let mark = |it: &Mark| json!({"name": it.name, "clock": it.allocations, "seconds": it.seconds});
    let mut described = json!({
        "command": process.command.join(" "),
        "pid": process.pid,
        "host": process.host,
        "ending": ending(process),
        "hasExited": process.end.how == How::Exit,
        "crash": names.stack(&process.end.stack),
        "allocations": process.allocations,
        "omittedFindings": omitted_findings,
        "fit": fit::describe(&process.fit, names),
        "findings": findings,
        "blindSpots": process.blind_spots.iter().take(ITEMS).collect::<Vec<_>>(),
        "marks": process.marks.iter().map(mark).collect::<Value>(),
        "markCount": process.marks.last().map_or(0, |last| last.number),
        "axis": timeline::axis(recording, process),
        "spaces": spaces.iter().map(|it| space(recording, &last_events, process, it, limit_each, names)).collect::<Value>(),
        "omittedSpaces": omitted_spaces,
        "cards": process.devices.iter().take(limit).map(|device| card(device, names)).collect::<Value>(),
        "errors": errors::describe(recording, process, limit, names),
        "errorCount": process.out_of_memory_count,
    });
    names.add_to(&mut described);
    described
}
