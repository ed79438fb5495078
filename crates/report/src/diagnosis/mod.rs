//! From a recording to a verdict. The rules are pure functions of the recording; `docs/diagnosis.md` explains them.

pub mod growth;
mod inventory;
mod leaks;
mod mxnet;
mod other_pools;
mod out_of_memory;
mod unfreed;

use crate::model::{Confidence, Finding, Holding, Place, Process, Verdict};
use crate::symbols::{Located, Namer, Symbolizer};
use gpuleak_recording::notes::{self, Note};
use gpuleak_recording::read::{Recording, Site};
use gpuleak_recording::{Amount, Gap, RecordId};
use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

/// A run of fewer allocations is too short to be sure that it is healthy.
const SHORT_RUN_ALLOCATIONS: u64 = 100;
/// A leak that rose fewer times is not certain.
const CERTAIN_RISES: usize = 10;

/// A recording with its stacks named.
struct Case<'a> {
    recording: &'a Recording,
    /// One for each site.
    located: Vec<Located>,
}

/// A site with its stack named.
#[derive(Clone, Copy)]
struct Suspect<'a> {
    site: &'a Site,
    located: &'a Located,
}

impl<'a> Case<'a> {
    fn suspects(&self) -> impl Iterator<Item = Suspect<'_>> {
        self.recording.sites.iter().zip(&self.located).map(|(site, located)| Suspect { site, located })
    }

    fn suspect(&self, id: RecordId) -> Option<Suspect<'_>> {
        let index = self.recording.sites.binary_search_by_key(&id, |site| site.id).ok()?;
        Some(Suspect { site: &self.recording.sites[index], located: &self.located[index] })
    }

    fn device(&self, index: u8) -> Option<&'a notes::Device> {
        self.recording.notes.iter().find_map(|note| match note {
            Note::Device(device) if device.index == index => Some(device),
            _ => None,
        })
    }
}

impl Suspect<'_> {
    fn finding(self, kind: Verdict, amount: Amount, evidence: String, advice: String) -> Finding {
        Finding {
            kind,
            place: self.located.place.clone(),
            via: self.located.via.clone(),
            amount,
            layer: self.site.kind.layer,
            memory: self.site.kind.memory,
            device: self.site.kind.device,
            held_by: Vec::new(),
            evidence,
            advice,
            stack: self.located.stack.clone(),
        }
    }
}

/// Groups items by key, in the order in which the keys first appear, so that reports are repeatable.
pub(crate) fn grouped<T, K: Hash + Eq>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut groups, mut positions) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let position = *positions.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(item);
    }
    groups
}

/// Groups sites by blamed line, layer, kind of memory and device.
fn by_line<'a>(suspects: impl Iterator<Item = Suspect<'a>>) -> Vec<Vec<Suspect<'a>>> {
    grouped(suspects, |&Suspect { site, located }| {
        (&located.place, site.kind.layer, site.kind.memory, site.kind.device)
    })
}

/// Sums memory in use by blamed line, the largest first. Segments are left out, as their arrays are counted.
fn holdings_by_line<'a>(held: impl Iterator<Item = (Suspect<'a>, u64)>) -> Vec<Holding> {
    let held = held.filter(|&(suspect, bytes)| suspect.site.kind.is_in_use() && bytes > 0);
    let sum = |line: Vec<(Suspect, u64)>| {
        let place: Arc<Place> = line[0].0.located.place.clone();
        Holding { place, bytes: line.iter().fold(0u64, |sum, &(_, bytes)| sum.saturating_add(bytes)) }
    };
    let mut holdings: Vec<_> = grouped(held, |&(suspect, _)| &suspect.located.place).into_iter().map(sum).collect();
    holdings.sort_by_key(|holding| std::cmp::Reverse(holding.bytes));
    holdings
}

fn blind_spots(recording: &Recording) -> impl Iterator<Item = String> {
    let gaps = [
        (Gap::StoppedEarly, "A fault in gpuleak stopped the recording early; nothing after that was seen."),
        (
            Gap::OutOfRoom,
            "The recording could not grow (a full disk or a size limit). Totals are exact, but later stacks are counted together in a row with no line.",
        ),
    ];
    let damage = recording.damage.iter().map(|damage| format!("The recording is damaged: {damage}."));
    let gaps = gaps.into_iter().filter(|&(gap, _)| recording.has_gap(gap)).map(|(_, text)| text.to_owned());
    damage.chain(gaps).chain(
        recording
            .notes
            .iter()
            .filter_map(|note| if let Note::BlindSpot(text) = note { Some(text.clone()) } else { None }),
    )
}

/// Reports on the recording read from `path`. `own` names more packages and folders that count as the user's.
pub fn diagnose(recording: &Recording, path: &Path, symbolizer: &mut Symbolizer, own: &[String]) -> Process {
    let mut namer = Namer::new(recording, symbolizer, own);
    let case = Case { recording, located: recording.sites.iter().map(|site| namer.locate(site)).collect() };
    let clock = recording.grid.clock();

    let mut leaks = leaks::find(&case);
    let observations = mxnet::observe(&case, &mut leaks);
    let events = out_of_memory::events(&case);
    let recovered = out_of_memory::has_recovered(&events, clock);
    let described: Vec<_> = events.iter().map(|event| out_of_memory::describe(&case, event, recovered)).collect();
    let fatal = events.last().zip(described.last()).filter(|_| !recovered);
    let mut findings =
        fatal.map_or_else(Vec::new, |(event, described)| out_of_memory::explain(&case, event, described, &leaks));
    let others = leaks.iter().filter_map(|leak| leak.finding(Verdict::Leak));
    for other in others.chain(if fatal.is_some() { Vec::new() } else { unfreed::find(&case) }) {
        if !findings
            .iter()
            .any(|known| (&known.place, known.memory, known.device) == (&other.place, other.memory, other.device))
        {
            findings.push(other);
        }
    }

    let is_incomplete = recording.damage.is_some() || recording.has_gap(Gap::StoppedEarly);
    let verdict =
        findings.first().map_or(if is_incomplete { Verdict::Unknown } else { Verdict::Healthy }, |first| first.kind);
    let is_unsure = match verdict {
        Verdict::Leak => leaks.iter().all(|leak| leak.growth.rises < CERTAIN_RISES),
        Verdict::Healthy => clock < SHORT_RUN_ALLOCATIONS,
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
        recording: path.to_string_lossy().into_owned(),
        end: inventory::ending(recording, namer.crash_stack()),
        verdict,
        confidence: if is_unsure { Confidence::Low } else { Confidence::High },
        findings,
        observations,
        devices: inventory::devices(&case),
        allocations: clock,
        out_of_memory_count: events.last().map_or(0, |last| last.number),
        out_of_memory: described,
        failed_frees: inventory::failed_frees(&case),
        sites: inventory::sites(&case),
        blind_spots: blind_spots(recording).chain(other_pools::blind_spots(&case)).chain(namer.blind_spots()).collect(),
    }
}
