//! A process in one line, for logs that many processes or many hours share.

use super::page::Page;
use super::summary::headline;
use crate::model::{Device, Process};
use crate::words::{self, count, position, size};

fn verdict(process: &Process) -> String {
    let at = |finding: &crate::model::Finding| {
        format!(" At {}{}.", position(&finding.place), words::held_by(&finding.held_by))
    };
    format!(
        "gpuleak: {}: {}{}",
        process.title(),
        headline(process),
        process.findings.first().map(at).unwrap_or_default()
    )
}

fn finish(parts: impl IntoIterator<Item = String>) -> String {
    let mut page = Page::default();
    page.line(0, parts.into_iter().collect::<Vec<_>>().join(" "));
    page.finish()
}

/// What is wrong with a rank that prints no whole report.
pub fn problem(process: &Process, full_report: Option<&str>) -> String {
    let crash = process.end.is_crash().then(|| format!("It {}.", words::ending(&process.end)));
    let frees = process.failed_frees.first().map(|free| format!("A free failed at {}.", position(&free.place)));
    let rest = full_report.map(|path| format!("Full report: {path}"));
    let fix = process.findings.first().and_then(|first| first.remedies.first()).map(|it| format!("Fix: {}", it.text));
    finish([Some(verdict(process)), fix, crash, frees, rest].into_iter().flatten())
}

/// A running process's verdict and memory use so far.
pub fn status(process: &Process) -> String {
    let usage = |device: &Device| {
        format!("GPU {}: {} in use, peak {}.", device.index, size(device.in_use_bytes), size(device.peak_bytes))
    };
    let largest = process.sites.first().filter(|site| process.findings.is_empty() && site.live_bytes > 0);
    let largest = largest.map(|site| format!("Most at {}.", position(&site.place)));
    let errors = process.out_of_memory_count;
    let errors = (errors > 0).then(|| format!("{} so far.", count(errors, "out-of-memory error")));
    finish([verdict(process)].into_iter().chain(process.devices.iter().map(usage)).chain(largest).chain(errors))
}
