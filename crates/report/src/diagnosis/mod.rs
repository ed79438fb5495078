//! From a recording to a verdict. The rules are pure functions of the recording; `docs/diagnosis.md` explains them.

mod card;
mod code;
mod cutoff;
mod exemptions;
mod fit;
mod grown;
mod growth;
mod handles;
mod holders;
mod inventory;
mod job;
mod leaks;
mod loops;
mod makeup;
mod mxnet;
mod other_pools;
mod out_of_memory;
mod pile;
mod pool_cache;
mod purpose;
mod remedies;
mod unfreed;
mod wrappers;

pub use card::drivers_allowance_bytes;
pub use job::report_on;
pub use out_of_memory::events as out_of_memory_events;
pub use remedies::for_holder as holder_remedy;

use crate::grouped;
use crate::model::{Confidence, Device, Finding, Holding, Place, Process, Purpose, Remedy, Routine, RowKind, Verdict};
use crate::symbols::{Code, Located, Namer, Names, Symbolizer};
use foldhash::{HashMap, HashSet};
use gpuleak_linux::host;
use gpuleak_recording::read::{Recording, Site};
use gpuleak_recording::{Amount, Gap, Layer, Memory, RecordId, Role, SiteKind, calls, notes};
use std::path::Path;
use std::sync::Arc;

/// A run of fewer allocations is too short to be sure that it is healthy.
const SHORT_RUN_ALLOCATIONS: u64 = 100;
/// Memory is sizeable from the first of these on, if it is a twentieth of the peak, and always from the second.
const SIZEABLE_BYTES: [u64; 2] = [16 << 20, 256 << 20];

/// A recording with its stacks named.
struct NamedRecording<'a> {
    recording: &'a Recording,
    /// One for each site.
    located: Vec<(Located, Purpose)>,
    holders: holders::Answers<'a>,
    shapes: HashMap<RecordId, &'a notes::SiteShape>,
    code: Code,
    /// The clock and the time at the start of each bucket.
    timeline_ms: Vec<(u64, u64)>,
    /// The calls that can explain why arrays stay alive, with how often and where they were made.
    counted_calls: Vec<(&'static str, u64, Arc<Place>)>,
}

/// A site with its stack named.
#[derive(Clone, Copy)]
struct NamedSite<'a> {
    site: &'a Site,
    located: &'a Located,
    purpose: Purpose,
}

impl<'a> NamedRecording<'a> {
    /// The time at the start of the bucket that `clock` lies in.
    fn ms_at(&self, clock: u64) -> Option<u64> {
        self.timeline_ms.iter().take_while(|&&(start, _)| start <= clock).last().map(|&(_, ms)| ms)
    }

    fn sites(&self) -> impl Iterator<Item = NamedSite<'_>> {
        self.recording.sites.iter().zip(&self.located).map(|(site, (located, purpose))| NamedSite {
            site,
            located,
            purpose: *purpose,
        })
    }

    fn site(&self, id: RecordId) -> Option<NamedSite<'_>> {
        let index = self.recording.sites.binary_search_by_key(&id, |site| site.id).ok()?;
        let (located, purpose) = &self.located[index];
        Some(NamedSite { site: &self.recording.sites[index], located, purpose: *purpose })
    }

    /// A site's largest array. A note from before its first allocation is of a folded stack, whose record it has taken over.
    fn shape_of(&self, site: &Site) -> Option<&'a notes::SiteShape> {
        self.shapes.get(&site.id).copied().filter(|noted| noted.clock >= site.first_allocation_clock)
    }

    fn device(&self, index: u8) -> Option<&'a notes::Device> {
        self.recording.notes.devices.iter().find(|device| device.index == index)
    }

    /// The most that a layer can have on a device: its pool's cap, or the card.
    fn limit_bytes(&self, layer: Layer, device: Option<u8>) -> Option<u64> {
        self.holders.cap_bytes(layer, device).or_else(|| self.device(device?)?.total_bytes)
    }

    /// Whether so much of this kind of memory matters to the run.
    fn is_sizeable(&self, kind: SiteKind, bytes: u64) -> bool {
        let account = self.recording.accounts.iter().find(|it| (it.device, it.memory) == (kind.device, kind.memory));
        bytes >= (account.map_or(0, |account| account.peak_bytes) / 20).clamp(SIZEABLE_BYTES[0], SIZEABLE_BYTES[1])
    }

    /// Whether a site's latest blocks are well above its average size.
    fn is_regrown(&self, NamedSite { site, .. }: &NamedSite) -> bool {
        let mean = |amount: Amount| amount.bytes as f64 / amount.blocks.max(1) as f64;
        site.allocated.blocks > 4 * site.after_last_allocation.blocks
            && mean(site.after_last_allocation) > 1.5 * mean(site.allocated)
    }
}

impl NamedSite<'_> {
    fn is_in(&self, routine: Routine) -> bool {
        self.located.stack.iter().any(|frame| frame.tags.routine == Some(routine))
    }

    fn finding(self, kind: Verdict, amount: Amount, evidence: String, remedies: Vec<Remedy>) -> Finding {
        Finding {
            is_request: false,
            kind,
            place: self.located.place.clone(),
            via: self.located.via.clone(),
            amount,
            layer: self.site.kind.layer,
            memory: self.site.kind.memory,
            device: self.site.kind.device,
            purpose: self.purpose,
            held_by: Vec::new(),
            bytes_per_second: None,
            seconds_until_full: None,
            evidence,
            advice: remedies.first().map(|remedy| remedy.text.clone()).unwrap_or_default(),
            remedies,
            stored_at: None,
            holders: Vec::new(),
            other_lines: Vec::new(),
            site: self.site.id,
            stack: self.located.stack.clone(),
        }
    }
}

/// Groups sites by blamed line, layer, kind of memory and device.
fn by_line<'a>(sites: impl Iterator<Item = NamedSite<'a>>) -> Vec<Vec<NamedSite<'a>>> {
    grouped(sites, |&NamedSite { site, located, .. }| {
        (&located.place, site.kind.layer, site.kind.memory, site.kind.device)
    })
}

/// Sums bytes by blamed line, the largest first.
fn sum_by_line<'a>(run: &NamedRecording, parts: impl Iterator<Item = (NamedSite<'a>, u64)>) -> Vec<Holding> {
    let sum = |line: Vec<(NamedSite, u64)>| {
        let bytes = line.iter().fold(0u64, |sum, &(_, bytes)| sum.saturating_add(bytes));
        Holding { place: line[0].0.located.place.clone(), bytes, held_by: holders::of_line(run, &line, bytes) }
    };
    let lines = grouped(parts.filter(|&(_, bytes)| bytes > 0), |&(named, _)| &named.located.place);
    let mut holdings: Vec<_> = lines.into_iter().map(sum).collect();
    holdings.sort_by_key(|holding| std::cmp::Reverse(holding.bytes));
    holdings
}

/// The same for memory in use. Segments are left out, as their arrays are counted.
fn holdings_by_line<'a>(run: &NamedRecording, held: impl Iterator<Item = (NamedSite<'a>, u64)>) -> Vec<Holding> {
    sum_by_line(run, held.filter(|(named, _)| named.site.kind.is_in_use()))
}

fn blind_spots(recording: &Recording) -> impl Iterator<Item = String> {
    let gaps = [
        (Gap::StoppedEarly, "A fault in gpuleak stopped the recording early; nothing after that was seen."),
        (
            Gap::OutOfRoom,
            "The recording could not grow (a full disk or a size limit). Totals are exact, but later stacks are counted together in a row with no line, and later marks may be missing.",
        ),
        (Gap::ErrorLost, "A request for memory failed, and the recording had no room to store it."),
        (Gap::FileLost, "Another program cut the recording short or wrote over it; nothing after that was seen."),
        (
            Gap::FewHistories,
            "Past 20,000 busy stacks, growth is followed only at those that hold 16 blocks or more. Totals are exact.",
        ),
    ];
    let damage = recording.damage.iter().map(|damage| format!("The recording is damaged: {damage}."));
    let gaps = gaps.into_iter().filter(|&(gap, _)| recording.has_gap(gap)).map(|(_, text)| text.to_owned());
    let later = recording.is_from_later_release.then(|| {
        "The recording has a framework or a kind of memory that this release does not know. Upgrade gpuleak.".to_owned()
    });
    damage.chain(later).chain(gaps).chain(recording.notes.blind_spots.iter().cloned())
}

/// Works out when each card will be full, from all its leaks together.
fn forecast(findings: &mut [Finding], devices: &[Device]) {
    for device in devices {
        let is_here = |finding: &Finding| {
            (finding.kind, finding.memory, finding.device) == (Verdict::Leak, Memory::Device, Some(device.index))
        };
        let rate: f64 =
            findings.iter().filter(|finding| is_here(finding)).filter_map(|finding| finding.bytes_per_second).sum();
        let bytes_of = |kind| device.card.rows.iter().filter(move |row| row.kind == kind).map(|row| row.bytes as f64);
        let unknown_others = || Some(device.total_bytes?.saturating_sub(device.cuda_bytes) as f64);
        let room = bytes_of(RowKind::Free)
            .next()
            .or_else(unknown_others)
            .map(|free| free + bytes_of(RowKind::Cache).sum::<f64>());
        let under_cap = device.cap_bytes.map(|cap| cap.saturating_sub(device.pool_live_bytes) as f64);
        let room = room.into_iter().chain(under_cap).reduce(f64::min);
        for finding in findings.iter_mut().filter(|finding| is_here(finding) && rate > 0.0) {
            finding.seconds_until_full = room.map(|room| room / rate);
        }
    }
}

/// Reports on the recording read from `path`. `own` names more packages and folders that count as the user's.
pub fn diagnose(recording: &Recording, path: &Path, symbolizer: &mut Symbolizer, own: &[String]) -> Process {
    let process = &recording.process;
    let ran_here = process.boot_id.is_some() && process.boot_id == host::boot_id() || process.host == host::name();
    let reading = Reading { path, ran_here, now_unix_ms: host::now_unix_ms() };
    judge(recording, Namer::new(recording, symbolizer, own).into_names(), &reading)
}

/// Where and when a recording is read.
pub struct Reading<'a> {
    /// The recording's file.
    pub path: &'a Path,
    /// Whether its process ran on this machine.
    pub ran_here: bool,
    /// The time.
    pub now_unix_ms: u64,
}

/// The verdict on a recording whose stacks are named. A pure function.
pub fn judge(recording: &Recording, names: Names, reading: &Reading) -> Process {
    let holders = holders::Answers::of(recording);
    let with_purpose = |(site, located): (&Site, Located)| {
        let purpose = purpose::of(site.kind, &located.stack, holders.main_holders(site.id).next());
        (located, purpose)
    };
    let located: Vec<_> = recording.sites.iter().zip(names.sites).map(with_purpose).collect();
    let counted = |(site, (located, _)): (&Site, &(Located, Purpose))| {
        let name = recording.text(site.origin.call).filter(|_| site.kind.role == Role::Handle)?;
        let call = [calls::CREATE_GRAPH, calls::IPC_EXPORT].into_iter().find(|&call| call == name)?;
        Some((call, site.allocated.blocks, located.place.clone()))
    };
    let run = NamedRecording {
        recording,
        counted_calls: recording.sites.iter().zip(&located).filter_map(counted).collect(),
        located,
        holders,
        shapes: recording.notes.shapes.sites.iter().map(|noted| (noted.site, noted)).collect(),
        code: names.code,
        timeline_ms: recording.grid.buckets().map(|bucket| bucket.start).zip(recording.timeline_ms()).collect(),
    };
    let devices = inventory::devices(&run);
    let leaks::Judged { leaks, observations } = grown::judge(&run, &cutoff::Cutoff::end(&run));
    let is_certain_leak = leaks.iter().any(|leak| leak.is_certain);
    let events = out_of_memory::events(recording);
    let recovered = out_of_memory::has_recovered(recording, &events);
    let described: Vec<_> = events.iter().map(|event| out_of_memory::describe(&run, event, recovered)).collect();
    let mut findings = match (events.first(), events.last(), described.last()) {
        (Some(first), Some(last), Some(described)) if !recovered => {
            out_of_memory::explain(&run, first, last, described)
        }
        _ => Vec::new(),
    };
    // A line is named once, under the worst that was found of it. One line may still feed two leaks.
    let lines_of = |it: &Finding| {
        let places = [&it.place].into_iter().chain(&it.via).chain(it.other_lines.iter().map(|line| &line.place));
        places.map(|place| (place.clone(), it.memory, it.device)).collect::<Vec<_>>()
    };
    for others in
        [leaks.into_iter().map(|leak| leak.finding).collect(), if recovered { unfreed::find(&run) } else { Vec::new() }]
    {
        let blamed: HashSet<_> = findings.iter().flat_map(lines_of).collect();
        findings.extend(others.into_iter().filter(|other: &Finding| !blamed.contains(&lines_of(other)[0])));
    }
    forecast(&mut findings, &devices);
    let fit = fit::judge(&run, &devices, events.last().copied().filter(|_| !recovered), findings.first_mut());

    let is_incomplete = recording.is_incomplete();
    let verdict =
        findings.first().map_or(if is_incomplete { Verdict::Unknown } else { Verdict::Healthy }, |first| first.kind);
    let is_unsure = match verdict {
        Verdict::Leak => !is_certain_leak,
        Verdict::Healthy => recording.grid.clock() < SHORT_RUN_ALLOCATIONS || !observations.is_empty(),
        _ => is_incomplete,
    };
    let process = recording.process.clone();
    Process {
        pid: process.pid,
        host: process.host,
        job: process.job,
        rank: process.rank,
        command: process.command,
        folder: process.folder,
        recording: reading.path.to_string_lossy().into_owned(),
        started_unix_ms: process.started_unix_ms,
        began_unix_ms: process.began_unix_ms,
        end: inventory::ending(recording, names.crash_stack, reading),
        verdict,
        confidence: if is_unsure { Confidence::Low } else { Confidence::High },
        findings,
        observations,
        devices,
        fit,
        allocations: recording
            .sites
            .iter()
            .filter(|site| site.kind.role != Role::Handle)
            .map(|site| site.allocated)
            .sum::<Amount>()
            .blocks,
        out_of_memory_count: events.last().map_or(0, |last| last.number),
        out_of_memory: described,
        marks: inventory::marks(recording),
        failed_frees: inventory::failed_frees(&run),
        sites: inventory::sites(&run),
        omitted_sites: 0,
        blind_spots: blind_spots(recording).chain(other_pools::blind_spots(&run)).chain(names.blind_spots).collect(),
    }
}
