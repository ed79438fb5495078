//! From the verdicts on a job's processes to what they show together.

use crate::grouped;
use crate::model::{
    Device, Finding, FoldedFinding, Job, OddRank, Process, Report, RowKind, SharedCard, StrayContext, Verdict,
};
use crate::words::{position, size};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

/// A peak this many times the median, or this many times smaller, is odd.
const ODD_PEAK_FACTOR: f64 = 1.25;
/// A rank does not work on a card where it allocates this many times less often than on its main card.
const STRAY_SHARE: u64 = 10;
const MAX_MISSING_RANKS: usize = 4096;

/// The key for folding findings. It omits the device, and the quoted source, which only some hosts may have.
fn likeness(finding: &Finding) -> impl Hash + Eq {
    let place = &*finding.place;
    (finding.kind, finding.memory, &place.file, place.line, &place.address)
}

fn ranks_of(processes: &[Process], indices: impl IntoIterator<Item = usize>) -> BTreeSet<u32> {
    indices.into_iter().filter_map(|index| processes[index].rank).collect()
}

fn fold_findings(processes: &[Process]) -> Vec<FoldedFinding> {
    let all = processes.iter().enumerate().flat_map(|(index, process)| {
        process.findings.iter().enumerate().map(move |(position, finding)| (index, position, finding))
    });
    let fold = |alike: Vec<(usize, usize, &Finding)>| {
        let &(index, position, largest) = alike.iter().min_by_key(|part| Reverse(part.2.amount.bytes))?;
        let indices: BTreeSet<_> = alike.iter().map(|part| part.0).collect();
        Some(FoldedFinding {
            kind: largest.kind,
            place: largest.place.clone(),
            ranks: ranks_of(processes, indices.iter().copied()).into_iter().collect(),
            processes: indices.into_iter().collect(),
            least_bytes: alike.iter().map(|part| part.2.amount.bytes).min()?,
            most_bytes: largest.amount.bytes,
            largest: (index, position),
        })
    };
    let mut folded: Vec<_> = grouped(all, |part| likeness(part.2)).into_iter().filter_map(fold).collect();
    folded.sort_by_key(|finding| (finding.kind, finding.largest.1, Reverse(finding.most_bytes)));
    folded
}

/// One process per rank: the worst verdict, then the highest peak. A rank's children share its number.
fn leaders(processes: &[Process]) -> BTreeMap<u32, &Process> {
    let ranks = grouped(processes.iter(), |process| process.rank).into_iter();
    let leaders = ranks.filter_map(|all| all.into_iter().min_by_key(|it| (it.verdict, Reverse(it.peak_bytes()))));
    leaders.filter_map(|process| Some((process.rank?, process))).collect()
}

fn outcome(process: &Process) -> String {
    let place = process.findings.first().map(|finding| format!(" at {}", position(&finding.place)));
    process.verdict.name() + &place.unwrap_or_default()
}

fn odd_ranks(leaders: &BTreeMap<u32, &Process>) -> Vec<OddRank> {
    let mut peaks: Vec<_> = leaders.values().map(|process| process.peak_bytes()).collect();
    peaks.sort_unstable();
    let outcomes = grouped(leaders.values().map(|process| outcome(process)), String::clone);
    let Some(usual) = outcomes.iter().max_by_key(|alike| alike.len()) else { return Vec::new() };
    let median_bytes = peaks[peaks.len() / 2];
    let is_odd_peak = |bytes: u64| bytes.max(median_bytes) as f64 > bytes.min(median_bytes) as f64 * ODD_PEAK_FACTOR;
    // No rank counts as odd unless at least two thirds of the ranks agree.
    let is_few = |count: usize| count * 3 <= leaders.len();
    let outcomes_agree = is_few(leaders.len() - usual.len());
    let peaks_agree = is_few(peaks.iter().filter(|&&bytes| is_odd_peak(bytes)).count());
    let describe = |(&rank, process): (&u32, &&Process)| {
        let text = if outcomes_agree && outcome(process) != usual[0] {
            format!("{}, where most ranks are {}", outcome(process), usual[0])
        } else if peaks_agree && is_odd_peak(process.peak_bytes()) {
            format!("peak {}, against a median of {}", size(process.peak_bytes()), size(median_bytes))
        } else {
            return None;
        };
        Some(OddRank { rank, text })
    };
    leaders.iter().filter_map(describe).collect()
}

fn first_to_run_out(processes: &[Process]) -> Option<usize> {
    let when = |(index, process): (usize, &Process)| {
        let first = process.out_of_memory.first().filter(|_| process.verdict.is_out_of_memory())?;
        Some((process.began_unix_ms.saturating_add((first.seconds * 1000.0) as u64), index))
    };
    processes.iter().enumerate().filter_map(when).min().map(|(_, index)| index)
}

/// The card that a process works on.
fn home(process: &Process) -> Option<&Device> {
    process.devices.iter().filter(|device| device.allocations > 0).max_by_key(|it| (it.allocations, it.peak_bytes))
}

fn stray_contexts(leaders: &BTreeMap<u32, &Process>) -> Vec<StrayContext> {
    let owners: HashMap<_, _> =
        leaders.iter().rev().filter_map(|(&rank, process)| Some((home(process)?.uuid.as_ref()?, rank))).collect();
    let stray = |rank: u32, process: &Process, device: &Device| {
        let uuid = device.uuid.as_ref().filter(|_| {
            home(process).is_some_and(|home| device.allocations.saturating_mul(STRAY_SHARE) < home.allocations)
        })?;
        let context = device.card.rows.iter().find(|row| row.kind == RowKind::Context);
        Some(StrayContext {
            rank,
            uuid: uuid.clone(),
            owner_rank: *owners.get(uuid)?,
            bytes: device.card.process_bytes.or(context.and_then(|row| row.bytes.try_into().ok())),
            place: context.and_then(|row| row.lines.first()).map(|line| line.place.clone()).unwrap_or_default(),
        })
    };
    let devices =
        leaders.iter().flat_map(|(&rank, &process)| process.devices.iter().map(move |it| (rank, process, it)));
    devices.filter_map(|(rank, process, device)| stray(rank, process, device)).collect()
}

fn cards(processes: &[Process]) -> Vec<SharedCard> {
    let uses =
        processes.iter().enumerate().flat_map(|(index, process)| process.devices.iter().map(move |it| (index, it)));
    let card = |uses: Vec<(usize, &Device)>| {
        let (first, device) = uses[0];
        Some(SharedCard {
            uuid: device.uuid.clone()?,
            host: processes[first].host.clone(),
            total_bytes: device.total_bytes,
            processes: uses.iter().map(|&(index, _)| index).collect(),
            summed_peak_bytes: uses.iter().map(|(_, device)| device.peak_bytes).fold(0, u64::saturating_add),
        })
    };
    let mut cards: Vec<_> = grouped(uses, |&(_, device)| &device.uuid).into_iter().filter_map(card).collect();
    cards.sort_by_key(|card| Reverse(card.summed_peak_bytes));
    cards
}

/// Sorts the processes and takes the worst verdict.
pub fn report_on(mut processes: Vec<Process>) -> Report {
    processes.sort_by_key(|process| (process.verdict, process.rank, process.pid));
    let job = (processes.len() > 1).then(|| job_of(&processes));
    Report { schema: 1, verdict: processes.first().map_or(Verdict::Unknown, |worst| worst.verdict), job, processes }
}

fn job_of(processes: &[Process]) -> Job {
    let leaders = leaders(processes);
    let below_highest = 0..leaders.keys().last().copied().unwrap_or(0);
    Job {
        findings: fold_findings(processes),
        odd_ranks: odd_ranks(&leaders),
        first_to_run_out: first_to_run_out(processes),
        stray_contexts: stray_contexts(&leaders),
        missing_ranks: below_highest.filter(|rank| !leaders.contains_key(rank)).take(MAX_MISSING_RANKS).collect(),
        cards: cards(processes),
    }
}
