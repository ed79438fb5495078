//! A job: what its processes show together, and the list to pick one from.

use super::{findings, names};
use gpuleak_report::grouped;
use gpuleak_report::model::{FoldedFinding, Job, Process, Report};
use gpuleak_report::views::page::Page;
use gpuleak_report::views::{fit, job, summary};
use indexmap::IndexSet;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

const FINDINGS: usize = 10;
const LISTED_PROCESSES: usize = 2048;

/// The processes in display order: first to run out, worst, one per finding and verdict, odd ranks, then the rest.
pub fn most_important_first(report: &Report) -> Vec<&Process> {
    let (all, mut order) = (&report.processes, IndexSet::new());
    if let Some(job) = &report.job {
        order.extend(job.first_to_run_out.into_iter().chain([0]));
        order.extend(job.findings.iter().take(FINDINGS).map(|finding| finding.largest.0));
        order.extend(grouped(0..all.len(), |&index| all[index].verdict).iter().map(|alike| alike[0]));
        let odd: HashSet<_> = job.odd_ranks.iter().map(|odd| Some(odd.rank)).collect();
        order.extend((0..all.len()).filter(|&index| odd.contains(&all[index].rank)));
    }
    order.extend(0..all.len());
    order.into_iter().map(|index| &all[index]).collect()
}

/// A short entry for each process, in the same order, with its details if it has any.
pub fn list(order: &[&Process], mut details: HashMap<String, Value>) -> Value {
    let entry = |process: &&Process| {
        json!({
            "title": process.title(),
            "rank": process.rank,
            "pid": process.pid,
            "verdict": process.verdict,
            "headline": if process.fit.measured { fit::headline(&process.fit) } else { summary::headline(process) },
            "peakBytes": process.peak_bytes(),
            "detail": details.remove(&process.recording),
        })
    };
    order.iter().take(LISTED_PROCESSES).map(entry).collect()
}

fn finding(folded: &FoldedFinding, processes: &[Process]) -> Value {
    let process = &processes[folded.largest.0];
    let largest = &process.findings[folded.largest.1];
    json!({
        "kind": folded.kind,
        "place": names::place(&folded.place),
        "who": job::who(folded.processes.iter().map(|&index| &processes[index])),
        "leastBytes": folded.least_bytes,
        "bytes": folded.most_bytes,
        "evidence": format!("{}: {}", process.title(), largest.evidence),
        "heldBy": largest.held_by,
        "remedies": findings::remedies(&largest.remedies),
    })
}

pub fn describe(job: &Job, processes: &[Process]) -> Value {
    let verdict = |alike: &Vec<&Process>| json!({"verdict": alike[0].verdict, "who": job::who(alike.iter().copied())});
    let mut call_outs = Page::default();
    job::write_call_outs(&mut call_outs, job, processes);
    job::write_endings(&mut call_outs, processes);
    json!({
        "name": processes[0].job,
        "processCount": processes.len(),
        "hostCount": processes.iter().map(|process| &process.host).collect::<HashSet<_>>().len(),
        "verdicts": grouped(processes.iter(), |process| process.verdict).iter().map(verdict).collect::<Value>(),
        "findings": job.findings.iter().take(FINDINGS).map(|folded| finding(folded, processes)).collect::<Value>(),
        "omittedFindings": job.findings.len().saturating_sub(FINDINGS),
        "callOuts": call_outs.finish().lines().collect::<Value>(),
    })
}
