//! The answer on one screen, as the watched program's stderr gets it.

use super::detail::{self, Detail, holdings, more, quote, stack};
use super::makeup;
use super::page::Page;
use crate::model::{Confidence, Device, FailedFree, Finding, How, ObservationKind, Process, RemedyKind, Verdict};
use crate::words::{self, count, position, size, whereabouts};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::FreeFault;

/// The summary. `full_report` says where the rest is.
pub fn render(process: &Process, full_report: Option<&str>) -> String {
    let mut page = Page::default();
    write(&mut page, process, &Detail { items: 3, frames: 8, is_full: false });
    if let Some(path) = full_report {
        page.line(1, format_args!("Full report: {path}"));
        if let Some(folder) = std::path::Path::new(&process.recording).parent().filter(|_| process.rank.is_some()) {
            page.line(1, format_args!("All ranks:   gpuleak report {}", folder.display()));
        }
    }
    page.finish()
}

/// The verdict in one sentence.
pub fn headline(process: &Process) -> String {
    let sentence = match process.findings.first() {
        Some(first) => problem(process, first),
        None if process.observations.first().is_some_and(|it| it.kind == ObservationKind::HiddenGrowth) => {
            "UNKNOWN: a pool was still growing, and gpuleak cannot see inside it.".into()
        }
        None if process.verdict == Verdict::Unknown => {
            "UNKNOWN: the recording is incomplete, so it cannot be judged.".into()
        }
        None if process.end.is_failure() => {
            let (ending, allocations) = (words::ending(&process.end), count(process.allocations, "allocation"));
            let errors = if process.out_of_memory_count == 0 { ", and no request for memory failed" } else { "" };
            return format!("the program failed: it {ending}. There is no leak in {allocations}{errors}.");
        }
        None => format!("healthy: no leak in {}.", count(process.allocations, "allocation")),
    };
    let doubt = match (process.confidence, process.verdict) {
        (Confidence::Low, Verdict::Healthy) if process.observations.iter().any(|it| it.is_ongoing) => {
            " Memory was still growing, but that looks intended."
        }
        (Confidence::Low, Verdict::Healthy) => " The run is too short to be sure.",
        (Confidence::Low, Verdict::Leak) => " The run is too short to be sure, or does not show what was read.",
        _ => "",
    };
    let withdrawn = process.warned_at_seconds.filter(|_| process.verdict == Verdict::Healthy);
    let withdrawn = withdrawn.map(|seconds| format!(" The warning after {} is withdrawn.", words::duration(seconds)));
    sentence + &withdrawn.unwrap_or_default() + doubt
}

fn problem(process: &Process, first: &Finding) -> String {
    let place = whereabouts(first.memory, first.device);
    let alike = process
        .findings
        .iter()
        .filter(|other| (other.kind, other.memory, other.device) == (first.kind, first.memory, first.device));
    let total = alike.clone().filter(|finding| !finding.is_request).map(|finding| finding.amount).sum::<Amount>();
    let cause = match first.kind {
        Verdict::OomTooBigRequest => format!("one request of {} can never fit", size(first.amount.bytes)),
        Verdict::OomLeak if first.remedies.first().is_some_and(|it| it.kind == RemedyKind::Bound) => {
            format!("a container had grown to {}", size(total.bytes))
        }
        Verdict::OomLeak => format!("a leak had taken {}", size(total.bytes)),
        Verdict::OomRetained => {
            format!("it would fit without {} that this step does not need", size(total.bytes))
        }
        Verdict::OomNeighbour => "other processes hold too much of the card".into(),
        Verdict::OomPoolReserved => "a pool sits on memory that it does not use".into(),
        Verdict::OomFragmentation => "enough is free, but in no one piece".into(),
        Verdict::OomWorkingSet => "the work does not fit".into(),
        Verdict::Leak => {
            let rate = alike.filter_map(|finding| finding.bytes_per_second).reduce(|sum, rate| sum + rate);
            let rate = rate.map(|rate| format!(", growing {}", words::rate(rate))).unwrap_or_default();
            let device = process.devices.iter().find(|device| Some(device.index) == first.device);
            let cap = device.and_then(Device::binding_cap_bytes);
            let end = cap.map_or("the card is full".into(), |cap| format!("it reaches its cap of {}", size(cap)));
            let full =
                first.seconds_until_full.map(|seconds| format!(" At this rate {end} in {}.", words::duration(seconds)));
            return format!("LEAK {place}: {} kept{rate}.{}", size(total.bytes), full.unwrap_or_default());
        }
        Verdict::Unknown | Verdict::Healthy => return first.kind.name(),
        Verdict::Unfreed => {
            return format!("UNFREED {place}: {} in {}.", size(total.bytes), count(total.blocks, "block"));
        }
    };
    format!("OUT OF MEMORY {place}: {cause}.")
}

/// How the process ended, as a phrase to follow its name.
pub fn ending(process: &Process) -> String {
    if process.fit.is_stopped { "was stopped by gpuleak fit".into() } else { words::ending(&process.end) }
}

pub(super) fn write(page: &mut Page, process: &Process, detail: &Detail) {
    let rank = process.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    if process.fit.measured {
        super::fit::write(page, &process.fit, &rank);
        page.gap();
    }
    page.prose(0, "gpuleak: ", format_args!("{rank}{}", headline(process)));
    if process.end.code.is_none() {
        page.line(1, format_args!("Process {} {}.", process.pid, ending(process)));
        stack(page, 2, &process.end.stack, detail.frames);
    }
    if let Some(host) = process.end.host_memory.as_ref().filter(|_| process.end.how == How::Killed) {
        let verdict = if host.at_limit {
            "was at its limit, which is the likely cause"
        } else {
            "was not at its limit when last seen"
        };
        page.line(1, format_args!("Host memory {verdict}: {} of {}.", size(host.used_bytes), size(host.limit_bytes)));
    }
    // For a working set that does not fit, show one finding: the lines that fill the card are listed with the error.
    let findings =
        &process.findings[..if process.verdict == Verdict::OomWorkingSet { 1 } else { process.findings.len() }];
    for finding in findings.iter().take(detail.items) {
        page.gap();
        write_finding(page, finding, detail);
    }
    more(page, 1, findings.len(), detail.items, "finding");
    for observation in process.observations.iter().take(detail.items) {
        quote(page, 1, "", &observation.place, detail);
        page.prose(2, "", &observation.text);
    }
    more(page, 1, process.observations.len(), detail.items, "observation");
    write_out_of_memory(page, process, detail);
    for free in process.failed_frees.iter().take(detail.items) {
        page.gap();
        write_failed_free(page, free, detail);
    }
    more(page, 1, process.failed_frees.len(), detail.items, "failed free");
    if !process.findings.is_empty() || !process.failed_frees.is_empty() || !process.end.stack.is_empty() {
        page.gap();
    }
    if detail.is_full || process.findings.is_empty() {
        super::older::write(page, process, detail);
    }
    for device in &process.devices {
        super::device::write_breakdown(page, device, detail);
        if detail.is_full || process.findings.is_empty() {
            // A peak leaves out the request that failed, and `gpuleak fit` may have lifted the cap.
            let shows_headroom = !process.verdict.is_out_of_memory() && !process.fit.measured;
            super::device::write_peak(page, device, shows_headroom, detail);
        }
    }
    write_blind_spots(page, process);
}

/// Writes what could not be seen.
pub fn write_blind_spots(page: &mut Page, process: &Process) {
    for blind_spot in &process.blind_spots {
        page.prose(1, "Not seen: ", blind_spot);
    }
}

/// Writes one finding.
pub fn write_finding(page: &mut Page, finding: &Finding, detail: &Detail) {
    quote(page, 1, "", &finding.place, detail);
    if let Some(via) = &finding.via {
        quote(page, 2, "through ", via, detail);
    }
    page.prose(2, "", format_args!("{}{}", finding.evidence, words::held_by(&finding.held_by)));
    let all = finding.other_lines.iter().map(|line| line.bytes).fold(0, u64::saturating_add);
    if let Some(line) = finding.other_lines.first().filter(|_| all >= finding.amount.bytes / 100) {
        let more = if finding.other_lines.len() > 1 {
            format!(" and {}", count(finding.other_lines.len() as u64 - 1, "more line"))
        } else {
            String::new()
        };
        page.line(2, format_args!("{} of it is from {}{more}", size(all), position(&line.place)));
    }
    detail::advice(page, finding, detail);
    if finding.place.address.is_some()
        && !(finding.is_request && finding.stack.iter().any(|it| it.tags.engine.is_some()))
    {
        page.line(2, "Build with -g to get the file and line.");
    }
    if detail.is_full {
        stack(page, 3, &finding.stack, detail.frames);
    }
}

fn write_out_of_memory(page: &mut Page, process: &Process, detail: &Detail) {
    let Some(last) = process.out_of_memory.last() else { return };
    if last.recovered {
        let errors = count(process.out_of_memory_count, "out-of-memory error");
        return page
            .line(1, format_args!("The program recovered from {errors}, the last at {}.", position(&last.place)));
    }
    page.gap();
    let mut shares = makeup::purposes(last.shares());
    shares.extend(last.card_free_bytes.map(|free| format!("free on the card {}", size(free))));
    page.list(1, "At that moment: ", &shares);
    // For any other cause, the findings have already named the lines that matter.
    if detail.is_full || process.verdict == Verdict::OomWorkingSet {
        holdings(page, 2, &last.holdings, detail);
        makeup::write(page, 2, &last.makeup, detail);
    }
}

fn write_failed_free(page: &mut Page, free: &FailedFree, detail: &Detail) {
    let fault = match free.fault {
        FreeFault::Double => "the block had been freed already (a double free)",
        FreeFault::Interior => "the address is inside a block, not at its start (an interior pointer)",
        FreeFault::WrongKind => "this is the wrong kind of free for that block",
        FreeFault::UnknownAddress => "the address is in no live block",
    };
    let owner =
        free.allocated_at.as_ref().map(|place| format!("; allocated at {}", position(place))).unwrap_or_default();
    quote(page, 1, "", &free.place, detail);
    page.prose(2, "", format_args!("{} failed: {fault}{owner}", free.call.as_deref().unwrap_or("A free")));
    if detail.is_full {
        stack(page, 3, &free.stack, detail.frames);
    }
}
