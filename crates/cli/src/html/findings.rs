//! The findings, with their remedies and holders.

use super::names::Names;
use gpuleak_report::model::{FailedFree, Finding, HolderBytes, Process, Remedy, Verdict, json_name};
use gpuleak_report::words;
use serde_json::{Value, json};

const HOLDERS: usize = 6;

pub fn remedies(remedies: &[Remedy]) -> Value {
    let describe = |it: &Remedy| json!({"text": it.text, "savesBytes": it.saves_bytes, "peakBytes": it.peak_bytes, "enough": it.enough, "isEstimate": it.estimate, "isTried": it.tried});
    remedies.iter().map(describe).collect()
}

/// The label for a finding's size.
fn role(finding: &Finding) -> &'static str {
    match finding.kind {
        _ if finding.is_request => "asked for",
        Verdict::Leak | Verdict::OomLeak => "kept",
        Verdict::OomRetained => "not needed",
        _ => "holds",
    }
}

fn finding<'a>(finding: &'a Finding, names: &mut Names<'a>) -> Value {
    let holder = |it: &HolderBytes| json!({"path": it.path, "bytes": it.amount.bytes, "blocks": it.amount.blocks, "gainedBlocks": it.gained_blocks});
    json!({
        "kind": finding.kind,
        "role": role(finding),
        "device": finding.device,
        "row": finding.row,
        "line": names.line(&finding.place),
        "via": finding.via.as_ref().map(|via| names.line(via)),
        "edit": finding.stored_at.as_ref().map(|place| names.line(place)),
        "bytes": finding.amount.bytes,
        "evidence": finding.evidence,
        "heldBy": finding.held_by,
        "holders": finding.holders.iter().take(HOLDERS).map(holder).collect::<Value>(),
        "remedies": remedies(&finding.remedies),
        "stack": names.stack(&finding.stack),
    })
}

fn failed_free<'a>(free: &'a FailedFree, names: &mut Names<'a>) -> Value {
    let owner = free.allocated_at.as_ref().map(|place| format!("; allocated at {}", words::position(place)));
    let (call, fault) = (free.call.as_deref().unwrap_or("A free"), json_name(free.fault));
    let evidence = format!("{call} failed ({fault}){}", owner.unwrap_or_default());
    json!({"kind": "failed free", "line": names.line(&free.place), "evidence": evidence, "stack": names.stack(&free.stack)})
}

/// Up to `limit` each of the findings, failed frees and observations, and how many are left out.
pub fn describe<'a>(process: &'a Process, limit: usize, names: &mut Names<'a>) -> (Vec<Value>, usize) {
    let mut all: Vec<_> = process.findings.iter().take(limit).map(|it| finding(it, names)).collect();
    all.extend(process.failed_frees.iter().take(limit).map(|it| failed_free(it, names)));
    // The few steps of a run under `gpuleak fit` say nothing of growth.
    let observations = if process.fit.measured { &[][..] } else { &process.observations };
    all.extend(
        observations
            .iter()
            .take(limit)
            .map(|it| json!({"kind": it.kind, "line": names.line(&it.place), "evidence": it.text})),
    );
    let omitted = process.findings.len() + process.failed_frees.len() + observations.len() - all.len();
    (all, omitted)
}
