//! A job as text: each finding once, and the ranks that stand out.

use super::detail::{self, Detail, more};
use super::page::Page;
use crate::grouped;
use crate::model::{FoldedFinding, How, Job, Process, Verdict};
use crate::words::{self, count, quoted, size};
use std::collections::BTreeSet;

const ITEMS: usize = 10;
const FIRST_FIX: Detail = Detail { items: 1, frames: 0, is_full: false };

/// Such as `ranks 0-2, 5`.
fn numbered(noun: &str, plural: &str, numbers: impl IntoIterator<Item = u32>) -> Option<String> {
    let numbers: Vec<_> = numbers.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    let spell = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = numbers.chunk_by(|before, after| after - before == 1).map(spell).collect();
    let list = if runs.len() > ITEMS {
        format!("{}, ... ({} in all)", runs[..ITEMS].join(", "), numbers.len())
    } else {
        runs.join(", ")
    };
    (!numbers.is_empty()).then(|| format!("{} {list}", if numbers.len() == 1 { noun } else { plural }))
}

fn ranks(numbers: impl IntoIterator<Item = u32>) -> Option<String> {
    numbered("rank", "ranks", numbers)
}

/// Names processes by rank where they have one, else by id.
pub fn who<'a>(processes: impl Iterator<Item = &'a Process> + Clone) -> String {
    let others = processes.clone().filter(|process| process.rank.is_none()).map(|process| process.pid);
    let parts = [ranks(processes.filter_map(|process| process.rank)), numbered("process", "processes", others)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

fn write_finding(page: &mut Page, folded: &FoldedFinding, processes: &[Process]) {
    let (process, finding) = (&processes[folded.largest.0], &processes[folded.largest.0].findings[folded.largest.1]);
    let members = who(folded.processes.iter().map(|&index| &processes[index]));
    let sizes = match (size(folded.least_bytes), size(folded.most_bytes)) {
        _ if folded.processes.len() == 1 => String::new(),
        (least, most) if least == most => format!(", {most} each"),
        (least, most) => format!(", {least} to {most} each"),
    };
    page.gap();
    detail::quote(page, 1, "", &folded.place, &FIRST_FIX);
    page.line(2, format_args!("{} in {members}{sizes}", folded.kind.name()));
    page.prose(2, "", format_args!("{}: {}{}", process.title(), finding.evidence, words::held_by(&finding.held_by)));
    detail::advice(page, finding, &FIRST_FIX);
}

/// Writes the first process to run out of memory, odd ranks, stray contexts and missing ranks.
pub fn write_call_outs(page: &mut Page, job: &Job, processes: &[Process]) {
    if let Some(first) = job.first_to_run_out.map(|index| &processes[index]) {
        page.line(1, format_args!("First to run out: {} on {}.", first.title(), first.host));
    }
    let odd = grouped(job.odd_ranks.iter(), |odd| &odd.text);
    for alike in odd.iter().take(ITEMS) {
        let members = ranks(alike.iter().map(|odd| odd.rank)).unwrap_or_default();
        page.line(1, format_args!("Odd one out: {members}: {}.", alike[0].text));
    }
    more(page, 1, odd.len(), ITEMS, "odd rank");
    for alike in grouped(job.stray_contexts.iter(), |stray| words::position(&stray.place)).iter().take(ITEMS) {
        let members = ranks(alike.iter().map(|stray| stray.rank)).unwrap_or_default();
        let owners = ranks(alike.iter().map(|stray| stray.owner_rank)).unwrap_or_default();
        let bytes =
            alike.iter().filter_map(|stray| stray.bytes).max().map(|bytes| format!(", up to {} each", size(bytes)));
        page.line(1, format_args!("Stray context: {members} on the GPU of {owners}{}.", bytes.unwrap_or_default()));
        page.line(2, quoted(&alike[0].place));
        page.line(2, "Select the rank's own device before its first CUDA call, and load checkpoints onto that device.");
    }
    if let Some(missing) = ranks(job.missing_ranks.iter().copied()) {
        page.line(1, format_args!("Not seen: no recording of {missing}."));
    }
}

/// How the processes ended.
pub fn write_endings(page: &mut Page, processes: &[Process]) {
    let endings = grouped(processes.iter(), |process| (process.end.how as u8, process.end.code, process.end.signal));
    for alike in endings.iter().take(ITEMS) {
        let Some(oldest) = alike.iter().min_by_key(|process| process.end.last_seen_unix_ms) else { continue };
        let each = if oldest.end.how == How::Unknown && alike.len() > 1 { " at most" } else { "" };
        page.line(1, format_args!("{}: {}{each}.", who(alike.iter().copied()), words::ending(&oldest.end)));
    }
    more(page, 1, endings.len(), ITEMS, "ending");
}

fn write_cards(page: &mut Page, job: &Job, processes: &[Process]) {
    for card in job.cards.iter().take(ITEMS) {
        let total = card.total_bytes.map(|total| format!(" of {}", size(total))).unwrap_or_default();
        let members = who(card.processes.iter().map(|&index| &processes[index]));
        let (uuid, host, peaks) = (&card.uuid, &card.host, size(card.summed_peak_bytes));
        page.line(1, format_args!("{uuid} on {host}: {members}; peaks add up to {peaks}{total}"));
    }
    more(page, 1, job.cards.len(), ITEMS, "GPU");
}

pub(super) fn write(page: &mut Page, job: &Job, processes: &[Process]) {
    let hosts = processes.iter().map(|process| &process.host).collect::<BTreeSet<_>>().len();
    let verdict = |alike: Vec<&Process>| {
        let name = alike[0].verdict.name();
        let name = if alike[0].verdict == Verdict::Healthy { name } else { name.to_uppercase() };
        let failed = alike.iter().copied().filter(|it| it.verdict == Verdict::Healthy && it.end.is_failure());
        match failed.clone().next() {
            Some(_) => format!("no leak in {}, but {} failed", who(alike.iter().copied()), who(failed)),
            None => format!("{name} in {}", who(alike.iter().copied())),
        }
    };
    let verdicts: Vec<_> = grouped(processes.iter(), |process| process.verdict).into_iter().map(verdict).collect();
    let (name, all, hosts) = (&processes[0].job, processes.len(), count(hosts as u64, "host"));
    page.line(0, format_args!("gpuleak: job {name}, {all} processes on {hosts}: {}.", verdicts.join("; ")));
    for folded in job.findings.iter().take(ITEMS) {
        write_finding(page, folded, processes);
    }
    more(page, 1, job.findings.len(), ITEMS, "finding");
    page.gap();
    write_call_outs(page, job, processes);
    page.gap();
    write_endings(page, processes);
    page.gap();
    write_cards(page, job, processes);
}
