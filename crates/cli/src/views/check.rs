//! What `gpuleak check` found, for a CI log.

use crate::gate::{Check, Excess, Limits, Outcome, Standing, Status, fullest_device};
use gpuleak_report::model::{CodeOrigin, Confidence, Finding, How, Process, Verdict};
use gpuleak_report::views::detail::{self, Detail};
use gpuleak_report::views::page::Page;
use gpuleak_report::words::{self, count, position, quoted, size, whereabouts};
use std::collections::BTreeMap;

/// How many recordings are shown in detail. Any further ones are only named.
const DETAILED_RECORDINGS: usize = 20;
const FINDINGS: usize = 10;
const FRAMES: usize = 8;
const LINES_AT_PEAK: usize = 3;

/// The result, then each recording that did not pass, then what the baseline and the suppressions excused.
pub fn render(check: &Check) -> String {
    let mut page = Page::default();
    page.line(0, format_args!("gpuleak check: {}", headline(check)));
    let mut problems: Vec<_> = check.outcomes.iter().filter(|outcome| outcome.status() != Status::Passed).collect();
    problems.sort_by_key(|outcome| (outcome.status(), outcome.process.verdict));
    for (index, outcome) in problems.into_iter().enumerate() {
        if index <= DETAILED_RECORDINGS {
            page.gap();
        }
        let label = if outcome.status() == Status::Failed { "FAILED" } else { "UNKNOWN" };
        page.line(0, format_args!("{label} {}", outcome.process.recording));
        if index < DETAILED_RECORDINGS {
            write_problems(&mut page, outcome, check.limits);
        }
    }
    page.gap();
    for reason in &check.unreadable {
        page.line(0, format_args!("UNKNOWN: {reason}"));
    }
    page.gap();
    write_let_through(&mut page, check);
    write_doubts(&mut page, check);
    page.finish().trim_end().to_owned() + "\n"
}

fn headline(check: &Check) -> String {
    let with = |status| check.outcomes.iter().filter(|outcome| outcome.status() == status).count();
    let (failed, unknown) = (with(Status::Failed), with(Status::Unknown) + check.unreadable.len());
    let all = count((check.outcomes.len() + check.unreadable.len()) as u64, "recording");
    let peaks = check.outcomes.iter().filter_map(|outcome| Some(fullest_device(&outcome.process)?.peak_bytes));
    let peak = peaks.max().map(|bytes| format!(", peak {}", size(bytes))).unwrap_or_default();
    let limit = check.limits.max_peak_bytes.map(|bytes| format!(" (limit {})", size(bytes))).unwrap_or_default();
    match check.status() {
        Status::Passed => format!("passed: {all}{peak}{limit}."),
        Status::Unknown => format!("UNKNOWN: {unknown} of {all} cannot be judged."),
        Status::Failed if unknown == 0 => format!("FAILED: {failed} of {all}."),
        Status::Failed => format!("FAILED: {failed} of {all}, and {unknown} more cannot be judged."),
    }
}

fn write_problems(page: &mut Page, outcome: &Outcome, limits: &Limits) {
    let process = &outcome.process;
    page.line(1, format_args!("`{}` {}.", process.command.join(" "), words::ending(&process.end)));
    let findings = process.findings.iter().zip(&outcome.standings);
    let failing: Vec<_> = findings.filter(|(_, standing)| !matches!(standing, Standing::Known(_))).collect();
    for &(finding, &standing) in failing.iter().take(FINDINGS) {
        write_finding(page, finding, standing, limits);
    }
    if failing.len() > FINDINGS {
        page.line(1, format_args!("... and {}", count((failing.len() - FINDINGS) as u64, "more finding")));
    }
    if let Some(device) = fullest_device(process).filter(|_| !outcome.excesses.is_empty()) {
        for &excess in &outcome.excesses {
            let (Excess::MaxPeak(bytes) | Excess::Baseline(bytes)) = excess;
            let limit = match excess {
                Excess::MaxPeak(_) => format!("the limit of {}", size(bytes)),
                Excess::Baseline(_) => format!("the baseline's {} (tolerance {})", size(bytes), limits.tolerance),
            };
            let (peak, over) = (size(device.peak_bytes), size(device.peak_bytes.saturating_sub(bytes)));
            page.line(1, format_args!("peak on GPU {}: {peak}, which is {over} above {limit}", device.index));
        }
        detail::holdings(page, 2, &device.at_peak, &Detail { items: LINES_AT_PEAK, frames: 0, is_full: true });
    }
    if outcome.is_incomplete {
        page.line(1, "The recording is incomplete, so it cannot pass. Run the program again.");
    } else if let Some(doubt) = process.observations.first().filter(|_| process.verdict == Verdict::Unknown) {
        page.prose(1, "", &doubt.text);
    }
}

fn write_finding(page: &mut Page, finding: &Finding, standing: Standing, limits: &Limits) {
    let place = whereabouts(finding.memory, finding.device);
    page.line(1, format_args!("{} {place}: {}", finding.kind.name(), quoted(&finding.place)));
    page.prose(2, "", format_args!("{}{}", finding.evidence, words::held_by(&finding.held_by)));
    if let Standing::Grown(bytes) = standing {
        page.line(2, format_args!("Grown from {} in the baseline (tolerance {}).", size(bytes), limits.tolerance));
    } else if limits.baseline.is_some() && !finding.kind.is_out_of_memory() {
        page.line(2, "Not in the baseline.");
    }
    detail::advice(page, finding, &Detail { items: 1, frames: 0, is_full: true });
    // A suppression is written from the user's frames, which a framework's would push off the page.
    let blamed = finding.stack.iter().position(|frame| frame.origin == CodeOrigin::User).unwrap_or(0);
    detail::stack(page, 3, &finding.stack[blamed.saturating_sub(1)..].to_vec(), FRAMES);
}

fn write_let_through(page: &mut Page, check: &Check) {
    let mut known = BTreeMap::new();
    for outcome in &check.outcomes {
        for (finding, standing) in outcome.process.findings.iter().zip(&outcome.standings) {
            if let &Standing::Known(known_bytes) = standing {
                let largest = known.entry((finding.kind, position(&finding.place))).or_insert((0, 0));
                *largest = (finding.amount.bytes, known_bytes).max(*largest);
            }
        }
    }
    for ((kind, place), (bytes, known_bytes)) in known {
        let (kind, now, then) = (kind.name(), size(bytes), size(known_bytes));
        page.line(0, format_args!("Known from the baseline: {kind} at {place}, {now} (was {then})"));
    }
    for usage in &check.usages {
        let label = match usage.recordings {
            0 => "Unused suppression".into(),
            recordings => format!("Suppression used in {}", count(recordings as u64, "recording")),
        };
        let suppression = usage.suppression;
        page.line(0, format_args!("{label}: {} ({}:{})", suppression.text, usage.file.display(), suppression.line));
    }
}

/// Writes the caveats of a pass: short runs, unusual endings and blind spots.
fn write_doubts(page: &mut Page, check: &Check) {
    let mut doubts = BTreeMap::new();
    for Outcome { process, .. } in &check.outcomes {
        let is_short = |process: &Process| {
            process.findings.is_empty() && process.observations.is_empty() && process.confidence == Confidence::Low
        };
        let short = is_short(process).then(|| "The run is too short to be sure.".to_owned());
        let ending = (process.end.how != How::Exit).then(|| format!("The process {}.", words::ending(&process.end)));
        let unseen = process.blind_spots.iter().map(|blind_spot| format!("Not seen: {blind_spot}"));
        for doubt in short.into_iter().chain(ending).chain(unseen) {
            *doubts.entry(doubt).or_insert(0) += 1;
        }
    }
    for (doubt, recordings) in doubts {
        page.line(0, format_args!("Note on {}: {doubt}", count(recordings, "recording")));
    }
}
