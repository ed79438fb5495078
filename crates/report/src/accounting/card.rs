//! Where every MiB of a card went. What nothing explains is shown as it is, never folded into another row.

use super::errors::bytes_at;
use crate::grouped;
use crate::model::{Breakdown, CardRow, RowKind, is_users_cuda_call};
use crate::named::{NamedRecording, NamedSite, purpose, sum_by_line};
use gpuleak_recording::engines::Part;
use gpuleak_recording::notes::{self, Usage};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Layer, Memory, Role, SiteKind};

const LINES_PER_ROW: usize = 5;

/// Name prefixes of the calls in which the driver takes memory for itself. Any other call counts as loading kernels.
const CALLS: [(&str, RowKind, &str); 6] = [
    ("cuCtxSetLimit", RowKind::Limits, "stack and heap limits"),
    ("cuCtx", RowKind::Context, "CUDA context"),
    ("cuDevicePrimaryCtx", RowKind::Context, "CUDA context"),
    ("cuGreenCtx", RowKind::Context, "CUDA context"),
    ("cuStream", RowKind::Streams, "streams"),
    ("cuGraph", RowKind::Graphs, "graphs"),
];

fn kind_of_call(call: &str) -> (RowKind, &'static str) {
    let known = CALLS.iter().find(|(prefix, ..)| call.starts_with(prefix));
    known.map_or((RowKind::Kernels, "kernels"), |&(_, kind, name)| (kind, name))
}

/// The most that the driver keeps under no process: a little for the card, and a little for each process.
pub fn drivers_allowance_bytes(processes: usize) -> u64 {
    (64 << 20) + (16 << 20) * processes as u64
}

fn signed(bytes: u64) -> i64 {
    bytes.min(1 << 50) as i64
}

fn row(kind: RowKind, name: impl Into<String>, bytes: i64) -> CardRow {
    CardRow { kind, name: name.into(), bytes, lines: Vec::new() }
}

/// The device's latest sample or, if there is none, one built from the sites' live amounts.
pub fn sample(run: &NamedRecording, device: u8) -> notes::Card {
    let Recording { notes, sites, grid, .. } = run.recording;
    let latest =
        notes.cards.iter().filter(|card| card.device == device).max_by_key(|card| (card.elapsed_ms, card.clock));
    latest.cloned().unwrap_or_else(|| {
        let sites = sites.iter().filter(|site| (site.kind.device, site.kind.memory) == (Some(device), Memory::Device));
        let holdings = sites.map(|site| (site.id, site.awake())).collect();
        notes::Card { device, clock: grid.clock(), holdings, ..notes::Card::default() }
    })
}

/// The kind and name of the row that a site counts in.
fn heading(run: &NamedRecording, named: &NamedSite) -> Option<(RowKind, String)> {
    let (kind, stack) = (named.site.kind, &named.located.stack);
    Some(match (kind.role, kind.pool) {
        (Role::Imported | Role::Handle, _) => return None,
        (Role::Call, _) => {
            let (kind, name) = kind_of_call(&run.recording.text(named.site.origin.call)?);
            (kind, name.into())
        }
        (_, Some(pool)) => (RowKind::Cache, format!("cached by {}", pool.title())),
        _ if kind.layer != Layer::Cuda => (RowKind::Arrays, format!("{} arrays", kind.layer.title())),
        _ if is_users_cuda_call(stack) => (RowKind::Blocks, "your CUDA blocks".into()),
        _ => purpose::library_of(stack)
            .map_or((RowKind::Blocks, "other CUDA blocks".into()), |name| (RowKind::Library, name.into())),
    })
}

/// Each site's bytes in a sample: what it holds, and what the driver took in its calls.
fn parts_of<'a>(run: &'a NamedRecording, sample: &notes::Card) -> Vec<(NamedSite<'a>, i64)> {
    let held = sample.holdings.iter().map(|&(site, amount)| (site, signed(amount.bytes)));
    let overheads = sample.overheads.iter().map(|&(site, bytes)| (site, bytes.clamp(-1 << 50, 1 << 50)));
    held.chain(overheads).filter_map(|(site, bytes)| Some((run.site(site)?, bytes))).collect()
}

/// The rows of this process's own use.
fn own_rows(run: &NamedRecording, sample: &notes::Card) -> Vec<CardRow> {
    let parts = parts_of(run, sample);
    let in_pool = |pool| {
        parts
            .iter()
            .filter(|(named, _)| named.site.kind.role == Role::Block && Some(named.site.kind.layer) == pool)
            .map(|part| part.1)
            .fold(0, i64::saturating_add)
    };
    let headed = parts.iter().filter_map(|&(named, bytes)| Some((heading(run, &named)?, named, bytes)));
    let describe = |parts: Vec<((RowKind, String), NamedSite, i64)>| {
        let ((kind, name), first, _) = parts[0].clone();
        let bytes =
            parts.iter().map(|part| part.2).fold(0, i64::saturating_add).saturating_sub(in_pool(first.site.kind.pool));
        // Arrays may lie in unlisted segments from before attaching, which would make the cache negative.
        let bytes = if run.recording.process.has_older_memory && kind == RowKind::Cache { bytes.max(0) } else { bytes };
        let mut lines = sum_by_line(run, parts.iter().map(|&(_, named, bytes)| (named, bytes.max(0) as u64)));
        lines.truncate(LINES_PER_ROW);
        CardRow { kind, name, bytes, lines }
    };
    let mut rows: Vec<_> = grouped(headed, |(heading, ..)| heading.clone()).into_iter().map(describe).collect();
    rows.push(row(RowKind::Cache, "cached by the driver", signed(sample.driver_cache_bytes)));
    rows.push(row(RowKind::Rounding, "page rounding", signed(sample.rounding_bytes)));
    rows.push(row(RowKind::Lent, "lent from the host", -signed(sample.lent_bytes)));
    rows.retain(|row| row.bytes != 0);
    rows.sort_by_key(|row| {
        (
            !matches!(row.kind, RowKind::Arrays | RowKind::Blocks),
            row.kind != RowKind::Cache,
            std::cmp::Reverse(row.bytes),
        )
    });
    rows
}

/// The memory taken while an engine captured CUDA graphs: segments, libraries' blocks and driver overhead. Arrays are
/// left out, since they lie in the segments.
fn graph_capture_bytes(run: &NamedRecording, sample: &notes::Card) -> u64 {
    let counts = |it: NamedSite| !it.site.kind.is_array() && matches!(it.engine(), Some((_, Some(Part::Graphs))));
    let parts = parts_of(run, sample).into_iter().filter(|part| counts(part.0));
    parts.map(|part| part.1).fold(0, i64::saturating_add).max(0) as u64
}

fn named_bytes(usage: &Usage) -> u64 {
    usage.others.iter().filter_map(|other| other.bytes).fold(usage.unlisted_bytes, u64::saturating_add)
}

/// The memory that NVML attributes to no process, if it lists this process and the amount is too large to be the
/// driver's. NVML does not list the processes of other containers.
pub fn unnamed_bytes(usage: &Usage) -> u64 {
    let rest = usage.own_bytes.map(|own| usage.used_bytes.saturating_sub(own).saturating_sub(named_bytes(usage)));
    rest.filter(|&bytes| bytes > drivers_allowance_bytes(1 + usage.others.len())).unwrap_or(0)
}

/// What other processes use. If NVML does not list this process, that is the card's use minus `own_bytes`.
fn others_bytes(usage: &Usage, own_bytes: u64) -> u64 {
    match usage.own_bytes {
        Some(_) => named_bytes(usage).saturating_add(unnamed_bytes(usage)),
        None => usage.used_bytes.saturating_sub(own_bytes),
    }
}

/// The breakdown, and how much of the process's use it leaves unexplained.
pub fn explain(run: &NamedRecording, device: u8) -> (Breakdown, Option<i64>) {
    let sample = sample(run, device);
    let mut rows = own_rows(run, &sample);
    let explained = rows.iter().map(|row| row.bytes).fold(0, i64::saturating_add);
    let process_bytes = sample.usage.as_ref().and_then(|usage| usage.own_bytes);
    let unexplained = process_bytes.map(|bytes| signed(bytes).saturating_sub(explained));
    let rest = if run.recording.process.has_older_memory {
        "context and other memory from before attaching"
    } else {
        "unexplained"
    };
    rows.extend(unexplained.map(|bytes| row(RowKind::Unexplained, rest, bytes)));
    if let Some(usage) = &sample.usage {
        let own_bytes = process_bytes.unwrap_or(explained.max(0) as u64);
        let others_bytes = others_bytes(usage, own_bytes);
        let drivers_bytes = usage.used_bytes.saturating_sub(own_bytes.saturating_add(others_bytes));
        let others = if usage.is_of_host { "the host and other processes" } else { "other processes" };
        rows.push(row(RowKind::Others, others, signed(others_bytes)));
        rows.extend((drivers_bytes > 0).then(|| row(RowKind::Driver, "the driver's own", signed(drivers_bytes))));
        rows.push(row(RowKind::Free, "free", signed(usage.free_bytes)));
    }
    let caveat = match &sample.usage {
        Some(_) if process_bytes.is_none() && run.recording.process.has_older_memory => Some(
            "NVML does not list this process, so its context and other memory from before attaching count as other processes'.",
        ),
        None => Some(
            "Without a reading from NVML, the context and other processes are unknown and the rest cannot be checked.",
        ),
        Some(usage) if usage.is_of_host && process_bytes.is_none() => Some(
            "This GPU shares the host's memory, and NVML gives no figures. The total is CUDA's and the free memory the \
             host's, so the context and kernels are estimates.",
        ),
        Some(usage) if usage.is_of_host => Some(
            "This GPU shares the host's memory, and NVML gives no total. That is CUDA's, and the free memory the host's.",
        ),
        Some(_) if process_bytes.is_none() || sample.is_estimate => {
            Some("NVML does not list this process, so the context, kernels and other processes are estimates.")
        }
        Some(usage) if unnamed_bytes(usage) > 0 => Some(
            "NVML does not name all the other processes. They may be in another container, or be graphics programs.",
        ),
        Some(_) => None,
    };
    let is_final = sample.clock == run.recording.grid.clock();
    let card = Breakdown {
        rows,
        process_bytes,
        caveat,
        earlier_at_seconds: (!is_final).then_some(sample.elapsed_ms as f64 / 1000.0),
        graph_capture_bytes: graph_capture_bytes(run, &sample),
    };
    (card, unexplained)
}

/// What this process and what others held of the card at an error.
pub fn split_at_error(run: &NamedRecording, event: &notes::OutOfMemory, card_bytes: u64) -> Option<(u64, u64)> {
    let sample = sample(run, event.device?);
    let overhead_bytes =
        sample.overheads.iter().fold(sample.driver_cache_bytes, |sum, it| sum.saturating_add_signed(it.1));
    let own_bytes = bytes_at(run, event, SiteKind::is_cuda_block).saturating_add(overhead_bytes);
    // Only NVML can tell what a process had before attaching from what others have.
    if run.recording.process.has_older_memory {
        let usage = event.usage.as_ref()?;
        return Some((usage.own_bytes?, others_bytes(usage, own_bytes)));
    }
    let by_the_driver = || Some(card_bytes.saturating_sub(event.card_free_bytes?).saturating_sub(own_bytes));
    Some((own_bytes, event.usage.as_ref().map(|usage| others_bytes(usage, own_bytes)).or_else(by_the_driver)?))
}

fn row_of(run: &NamedRecording, named: &NamedSite) -> Option<RowKind> {
    Some(kind_of_call(&run.recording.text(named.site.origin.call)?).0)
}

/// The driver takes memory in chunks and in later calls, so a site gets its handles' share of the whole row.
pub fn bytes_of_handles(run: &NamedRecording, named: &NamedSite) -> Option<(RowKind, u64)> {
    let (device, row) = (named.site.kind.device?, row_of(run, named)?);
    let is_alike = |other: &NamedSite| other.site.kind.device == Some(device) && row_of(run, other) == Some(row);
    // Libraries keep thousands of kernels loaded, so for a library's modules count only what the same line took.
    let is_shared = row != RowKind::Kernels || is_users_cuda_call(&named.located.stack);
    let counts = |other: &NamedSite| is_alike(other) && (is_shared || other.located.place == named.located.place);
    let overheads = sample(run, device).overheads;
    let taken = overheads.iter().filter(|&&(site, _)| run.site(site).is_some_and(|it| counts(&it)));
    let bytes: f64 = taken.map(|&(_, bytes)| bytes as f64).sum();
    let handles = run.handles().filter(|other| counts(other));
    let share = named.site.live.blocks as f64 / handles.map(|other| other.site.live.blocks as f64).sum::<f64>();
    Some((row, (bytes * share) as u64))
}

/// How far the pool that owns `segments` has reserved beyond the high-water mark of its arrays.
pub fn excess_bytes(run: &NamedRecording, segments: SiteKind) -> u64 {
    let is_here = |kind: SiteKind| (kind.memory, kind.device) == (segments.memory, segments.device);
    let of_pool = run.recording.sites.iter().filter(|site| site.kind.pool == segments.pool && is_here(site.kind));
    let account = run.recording.accounts.iter().find(|it| (it.device, it.memory) == (segments.device, segments.memory));
    let reserved_bytes = of_pool.map(|site| site.live.bytes).fold(0, u64::saturating_add);
    reserved_bytes.saturating_sub(account.map_or(u64::MAX, |account| account.pool_peak_bytes))
}
