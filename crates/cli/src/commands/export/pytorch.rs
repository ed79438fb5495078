//! One process as a snapshot for PyTorch's `memory_viz`: its segments and blocks at one moment, and the events before it.

use super::pickle::{self, Value};
use anyhow::{Result, bail};
use gpuleak_recording::events::{Action, Event, MOST_LISTED_BLOCKS};
use gpuleak_recording::read::{Recording, Unlisted};
use gpuleak_recording::{Layer, Memory, RecordId, Role};
use gpuleak_report::model::{CodeOrigin, Frame, OutOfMemory, Process, Stack};
use gpuleak_report::out_of_memory_events;
use gpuleak_report::printable;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// The size of each segment, or mapped page, of the pool for small tensors.
const SMALL_SEGMENT_BYTES: u64 = 2 << 20;

/// A site of PyTorch's tensors or segments.
struct Origin {
    device: u8,
    is_segment: bool,
    /// Its segments are pages of an expandable one.
    is_mapped: bool,
    /// The site's first allocation. Before this clock, the site's record stood for another stack.
    since: u64,
    frames: Rc<Value>,
}

fn frame(frame: &Frame) -> Value {
    let text = |text: Option<&String>| Value::Text(text.map_or("??".into(), |text| printable(text)));
    Value::Dict(vec![
        ("filename", text(frame.file.as_ref().or(frame.module.as_ref()))),
        ("line", Value::Number(frame.line.unwrap_or(0).into())),
        ("name", text(frame.function.clone().or_else(|| frame.address()).as_ref())),
    ])
}

fn shown(stack: &Stack) -> impl Iterator<Item = &Arc<Frame>> {
    stack.iter().filter(|it| it.origin != CodeOrigin::Interpreter)
}

fn origins(recording: &Recording, process: &Process) -> HashMap<RecordId, Origin> {
    let stacks: HashMap<_, _> = process.sites.iter().map(|site| (site.id, site)).collect();
    let mut frames = HashMap::new();
    let mut origins = HashMap::new();
    for site in recording.sites.iter().filter(|site| site.kind.memory != Memory::Pinned) {
        let is_segment = site.kind.role == Role::Segment && site.kind.pool == Some(Layer::PyTorch);
        let is_tensor = site.kind.role == Role::Block && site.kind.layer == Layer::PyTorch;
        let (Some(device), Some(named), true) = (site.kind.device, stacks.get(&site.id), is_segment || is_tensor)
        else {
            continue;
        };
        let shared =
            shown(&named.stack).map(|it| frames.entry(Arc::as_ptr(it)).or_insert_with(|| Rc::new(frame(it))).clone());
        let origin = Origin {
            device,
            is_segment,
            is_mapped: matches!(named.call.as_deref(), Some("cuMemCreate" | "cuMemMap")),
            since: site.first_allocation_clock,
            frames: Rc::new(Value::List(shared.map(Value::Shared).collect())),
        };
        origins.insert(site.id, origin);
    }
    origins
}

impl Origin {
    fn frames_at(&self, clock: u64) -> Value {
        if clock >= self.since { Value::Shared(self.frames.clone()) } else { Value::List(Vec::new()) }
    }
}

fn block(address: u64, bytes: u64, frames: Option<Value>) -> Value {
    Value::Dict(vec![
        ("address", Value::Number(address)),
        ("size", Value::Number(bytes)),
        ("requested_size", Value::Number(if frames.is_some() { bytes } else { 0 })),
        ("state", Value::Word(if frames.is_some() { "active_allocated" } else { "inactive" })),
        ("frames", frames.unwrap_or(Value::List(Vec::new()))),
    ])
}

type Known<'a> = (Event, &'a Origin);

/// `pages` are one segment, or adjacent pages of an expandable one. `tensors` are all live tensors, sorted by address.
fn segment(pages: &[Known], tensors: &[Known], clock: u64) -> Value {
    let ((first, origin), (last, _)) = (pages[0], pages[pages.len() - 1]);
    let (start, end) = (first.address, last.address + last.bytes);
    let (mut blocks, mut at, mut used_bytes) = (Vec::new(), start, 0);
    let inside =
        tensors[tensors.partition_point(|it| it.0.address < start)..].iter().take_while(|it| it.0.address < end);
    for &(tensor, origin) in inside {
        if tensor.address >= at && tensor.address + tensor.bytes <= end {
            blocks.extend((tensor.address > at).then(|| block(at, tensor.address - at, None)));
            blocks.push(block(tensor.address, tensor.bytes, Some(origin.frames_at(clock))));
            (at, used_bytes) = (tensor.address + tensor.bytes, used_bytes + tensor.bytes);
        }
    }
    blocks.extend((end > at).then(|| block(at, end - at, None)));
    Value::Dict(vec![
        ("device", Value::Number(origin.device.into())),
        ("address", Value::Number(start)),
        ("total_size", Value::Number(end - start)),
        ("allocated_size", Value::Number(used_bytes)),
        ("active_size", Value::Number(used_bytes)),
        ("requested_size", Value::Number(used_bytes)),
        ("stream", Value::Number(0)),
        ("segment_type", Value::Word(if first.bytes == SMALL_SEGMENT_BYTES { "small" } else { "large" })),
        ("segment_pool_id", Value::Pair(0, 0)),
        ("frames", origin.frames_at(clock)),
        ("blocks", Value::List(blocks)),
    ])
}

fn entry(action: &'static str, bytes: u64, frames: Value, more: (&'static str, u64)) -> Value {
    Value::Dict(vec![
        ("action", Value::Word(action)),
        (more.0, Value::Number(more.1)),
        ("size", Value::Number(bytes)),
        ("stream", Value::Number(0)),
        // Events have no times. Without this the viewer shows "Invalid Date".
        ("timestamp", Value::None),
        ("frames", frames),
    ])
}

/// A list of trace entries for each device. `clock` is the clock at the last event.
fn traces(events: &[Event], origins: &HashMap<RecordId, Origin>, clock: u64, error: Option<&OutOfMemory>) -> Value {
    let devices = origins.values().map(|origin| usize::from(origin.device) + 1).max().unwrap_or(0);
    let mut traces: Vec<_> = std::iter::repeat_with(Vec::new).take(devices).collect();
    let mut now = clock.saturating_sub(events.iter().filter(|it| it.action == Action::Allocated).count() as u64);
    for event in events {
        now += u64::from(event.action == Action::Allocated);
        let Some(origin) = origins.get(&event.site).filter(|_| event.address != 0) else { continue };
        let actions: &[_] = match (event.action, origin.is_segment, origin.is_mapped) {
            (Action::Allocated, false, _) => &["alloc"],
            (Action::Freed, false, _) => &["free_requested", "free_completed"],
            (Action::Placed, _, is_mapped) => {
                if is_mapped {
                    &["segment_map"]
                } else {
                    &["segment_alloc"]
                }
            }
            (Action::Removed, _, is_mapped) => {
                if is_mapped {
                    &["segment_unmap"]
                } else {
                    &["segment_free"]
                }
            }
            _ => &[],
        };
        let entries = actions.iter().map(|it| entry(it, event.bytes, origin.frames_at(now), ("addr", event.address)));
        traces[usize::from(origin.device)].extend(entries);
    }
    if let Some((error, trace)) = error.and_then(|error| Some((error, traces.get_mut(usize::from(error.device?))?))) {
        let (bytes, free) = (error.request_bytes.unwrap_or(0), ("device_free", error.card_free_bytes.unwrap_or(0)));
        trace.push(entry("oom", bytes, Value::List(shown(&error.stack).map(|it| frame(it)).collect()), free));
    }
    Value::List(traces.into_iter().map(Value::List).collect())
}

/// The pickle, and the moment that it shows, in words.
pub fn snapshot(recording: &Recording, process: &Process) -> Result<(Vec<u8>, String)> {
    let origins = origins(recording, process);
    if !origins.values().any(|origin| origin.is_segment) {
        bail!(
            "this process has no segments of PyTorch's caching allocator, which backend:cudaMallocAsync turns off too. \
             Use --format pprof, or gpuleak report --html"
        );
    }
    let at_error = recording.before_error().and_then(|recent| {
        let noted = out_of_memory_events(recording).into_iter().find(|it| Some(it.number) == recent.error)?;
        Some((recent, noted.clock, Some(process.out_of_memory.iter().find(|it| it.number == noted.number)?)))
    });
    let (recent, clock, error) = at_error.unwrap_or_else(|| (recording.before_end(), recording.grid.clock(), None));
    let live = match recent.live() {
        Ok(live) => live,
        Err(Unlisted::NotRecorded) => bail!(
            "this recording is from gpuleak 0.1.0, which kept no addresses. Record the job again, or use --format pprof"
        ),
        Err(Unlisted::TooMany) => {
            bail!("the process had over {MOST_LISTED_BLOCKS} live tensors, too many to list. Use --format pprof")
        }
        Err(Unlisted::Lost) => {
            bail!("the recording ran out of room or is damaged, and has lost its last events. Use --format pprof")
        }
    };
    let known = live.into_iter().filter_map(|event| Some((event, origins.get(&event.site)?)));
    let (pages, tensors): (Vec<_>, Vec<_>) = known.partition(|(event, _)| event.action == Action::Placed);
    let touch =
        |(a, of_a): &Known, (b, of_b): &Known| of_a.is_mapped && of_b.is_mapped && a.address + a.bytes == b.address;
    let snapshot = Value::Dict(vec![
        ("segments", Value::List(pages.chunk_by(touch).map(|pages| segment(pages, &tensors, clock)).collect())),
        ("device_traces", traces(&recent.events, &origins, clock, error)),
        ("external_annotations", Value::List(Vec::new())),
    ]);
    let moment = match error {
        Some(error) => format!("at out-of-memory error {} of {}", error.number, process.out_of_memory_count),
        None => "at the end of the recording".into(),
    };
    Ok((pickle::dumps(&snapshot), moment))
}
