//! Devices, sites, marks, failed frees and the ending.

use super::{card, idle, makeup};
use crate::model::{Device, Ending, FailedFree, HostMemory, How, Mark, Site, Stack};
use crate::named::{NamedRecording, NamedSite, answers, holdings_by_line};
use gpuleak_recording::notes::{self, HolderKind};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, End, Gap, Layer, Memory, Role, SiteKind};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const LINES_AT_PEAK: usize = 10;

pub fn devices(run: &NamedRecording) -> Vec<Device> {
    let mut by_device: BTreeMap<_, _> = run.recording.notes.devices.iter().map(|it| (it.index, Vec::new())).collect();
    for (index, named) in run.sites().filter_map(|named| Some((named.site.kind.device?, named))) {
        by_device.entry(index).or_default().push(named);
    }
    by_device.into_iter().map(|(index, here)| device(run, index, &here)).collect()
}

fn device(run: &NamedRecording, index: u8, here: &[NamedSite]) -> Device {
    let sites = |memory| here.iter().copied().filter(move |named| named.site.kind.memory == memory);
    let live_bytes = |memory, counts: fn(SiteKind) -> bool| {
        sites(memory).filter(|named| counts(named.site.kind)).map(|named| named.site.awake()).sum::<Amount>().bytes
    };
    let peaks =
        run.recording.accounts.iter().find(|account| (account.device, account.memory) == (Some(index), Memory::Device));
    let described = run.device(index).cloned().unwrap_or_default();
    let mut at_peak = holdings_by_line(run, sites(Memory::Device).map(|named| (named, named.site.bytes_at_peak)));
    at_peak.truncate(LINES_AT_PEAK);
    // One pool without a cap can take the whole card.
    let mut layers = here.iter().filter(|it| it.site.kind.is_array()).map(|it| it.site.kind.layer);
    let is_capped = layers.all(|layer| run.holders.cap_bytes(layer, Some(index)).is_some());
    let (card, unexplained_bytes) = card::explain(run, index);
    let in_use = sites(Memory::Device).filter(|named| named.site.kind.is_in_use());
    Device {
        index,
        uuid: described.uuid,
        name: described.name,
        total_bytes: described.total_bytes,
        cap_bytes: Layer::all()
            .filter_map(|layer| run.holders.cap_bytes(layer, Some(index)))
            .reduce(u64::saturating_add)
            .filter(|_| is_capped),
        cuda_bytes: live_bytes(Memory::Device, SiteKind::is_cuda_block),
        in_use_bytes: live_bytes(Memory::Device, SiteKind::is_in_use),
        by_purpose: makeup::of_sites(run, &run.holders, in_use.clone().map(|it| (it, it.site.awake().bytes)))
            .by_purpose,
        allocations: in_use.map(|named| named.site.allocated).sum::<Amount>().blocks,
        pool_live_bytes: live_bytes(Memory::Device, SiteKind::is_array),
        pool_reserved_bytes: live_bytes(Memory::Device, |kind| matches!(kind.role, Role::Segment | Role::Unpooled)),
        pool_peak_bytes: peaks.map_or(0, |peaks| peaks.pool_peak_bytes),
        peak_bytes: peaks.map_or(0, |peaks| peaks.peak_bytes),
        cuda_peak_bytes: peaks.map_or(0, |peaks| peaks.cuda_peak_bytes),
        managed_bytes: live_bytes(Memory::Managed, SiteKind::is_cuda_block),
        pinned_bytes: live_bytes(Memory::Pinned, SiteKind::is_cuda_block),
        imported_bytes: live_bytes(Memory::Device, |kind| kind.role == Role::Imported),
        asleep_bytes: here.iter().map(|named| named.site.asleep_bytes).fold(0, u64::saturating_add),
        unexplained_bytes,
        card,
        at_peak,
        peak_makeup: makeup::of_sites(
            run,
            &run.holders,
            sites(Memory::Device).map(|named| (named, named.site.bytes_at_peak)),
        ),
    }
}

pub fn sites(run: &NamedRecording) -> Vec<Site> {
    let latest = run.recording.notes.uses.iter().max_by_key(|uses| uses.clock);
    let idleness = latest.map(|uses| idle::by_site(run.recording, uses)).unwrap_or_default();
    let describe = |named @ NamedSite { site, located, purpose }: NamedSite| Site {
        id: site.id,
        layer: site.kind.layer,
        memory: site.kind.memory,
        device: site.kind.device,
        segment: site.kind.role == Role::Segment,
        call: run.recording.text(site.origin.call),
        live_bytes: site.live.bytes,
        live_blocks: site.live.blocks,
        asleep_bytes: site.asleep_bytes,
        bytes_at_peak: site.bytes_at_peak,
        allocations: site.allocated.blocks,
        allocated_bytes: site.allocated.bytes,
        imported: site.kind.role == Role::Imported,
        purpose,
        shape: run.shape_of(site).and_then(|noted| noted.shape.as_ref()).into(),
        module: run.shape_of(site).and_then(|noted| noted.module.as_ref()).map(makeup::module_pattern),
        idle: idleness.get(&site.id).copied(),
        held_by: answers::paths(&answers::of(run, &[named])),
        holder_kind: answers::of(run, &[named])
            .first()
            .map(|it| it.main().kind)
            .filter(|&kind| kind != HolderKind::Graph)
            .unwrap_or_default(),
        stack: located.stack.clone(),
        stack_is_cut: false,
        place: located.place.clone(),
    };
    let mut sites: Vec<_> = run
        .sites()
        .filter(|named| named.site.allocated.blocks > 0 && named.site.kind.role != Role::Handle)
        .map(describe)
        .collect();
    sites.sort_by_key(|site| (site.segment, Reverse((site.live_bytes, site.bytes_at_peak))));
    sites
}

pub fn marks(recording: &Recording) -> Vec<Mark> {
    let describe = |mark: &notes::Mark| Mark {
        number: mark.number,
        name: mark.name.clone(),
        seconds: mark.elapsed_ms as f64 / 1000.0,
        allocations: mark.clock,
        holdings: mark.holdings.clone(),
    };
    let mut marks: Vec<_> = recording.notes.marks.iter().map(describe).collect();
    marks.sort_by_key(|mark| mark.number);
    marks
}

pub fn failed_frees(run: &NamedRecording) -> Vec<FailedFree> {
    let describe = |free: &notes::FailedFree| {
        let NamedSite { site, located, .. } = run.site(free.site)?;
        Some(FailedFree {
            fault: free.fault,
            place: located.place.clone(),
            call: run.recording.text(site.origin.call),
            pointer: free.address,
            code: free.code,
            count: site.failures,
            allocated_at: run.site(free.allocated_at).map(|owner| owner.located.place.clone()),
            stack: located.stack.clone(),
        })
    };
    run.recording.notes.failed_frees.iter().filter_map(describe).collect()
}

pub fn ending(recording: &Recording, stack: Stack, ran_here: bool) -> Ending {
    let (how, code, signal) = match recording.end {
        Some(End::Exit(code)) => (How::Exit, Some(code), None),
        Some(End::Signal(signal)) => (How::Signal, None, Some(signal)),
        None | Some(End::Exec) if recording.has_writer => (How::Running, None, None),
        Some(End::Exec) => (How::Exit, None, None),
        Some(End::Detached) => (How::Detached, None, None),
        None if ran_here && !recording.is_copy() && !recording.has_gap(Gap::FileLost) => (How::Killed, None, None),
        None => (How::Unknown, None, None),
    };
    let host_memory =
        recording.notes.host_memory.iter().max_by_key(|sample| sample.elapsed_ms).map(|sample| HostMemory {
            used_bytes: sample.used_bytes,
            limit_bytes: sample.limit_bytes,
            // Samples are a second apart, so the last one is below the limit even if that killed the process.
            at_limit: sample.used_bytes >= sample.limit_bytes / 10 * 9,
        });
    let last_seen_unix_ms = recording.last_seen_unix_ms();
    let age_seconds = (how == How::Unknown)
        .then(|| gpuleak_linux::host::now_unix_ms().saturating_sub(last_seen_unix_ms) as f64 / 1000.0);
    Ending { how, code, signal, stack, host_memory, last_seen_unix_ms, age_seconds }
}
