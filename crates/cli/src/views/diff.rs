//! A comparison of two moments as text.

use crate::diff::{Change, Diff, Growth, Held, Kind, Match, Side};
use gpuleak_recording::{Layer, Memory};
use gpuleak_report::grouped;
use gpuleak_report::views::detail;
use gpuleak_report::views::page::Page;
use gpuleak_report::words::{count, held_by, quoted, signed_size, size};
use std::cmp::Reverse;
use std::collections::BTreeSet;

const GROWN_LINES: usize = 20;
const SHRUNK_LINES: usize = 10;
const FRAMES: usize = 8;
const BLIND_SPOTS: usize = 10;

/// The changed stacks of one kind that are blamed on one line.
struct Line<'a> {
    changes: Vec<&'a Change>,
    growth: Growth,
}

/// The totals, then the lines that grew and those that shrank.
pub fn render(diff: &Diff) -> String {
    let mut page = Page::default();
    page.line(0, format_args!("From {}", side(&diff.before)));
    page.line(0, format_args!("to   {}", side(&diff.after)));
    page.gap();
    for total in &diff.totals {
        page.line(0, format_args!("{:>12}  {}: {}", change(total.growth), kind(total.kind), span(total.growth)));
    }

    // The line that happened to grow a pool is not the one that fills it, so segments are only in the totals.
    let in_use = diff.changes.iter().filter(|change| !change.kind.segment);
    let by_line = grouped(in_use, |&change| (&change.place, change.kind));
    let mut lines: Vec<_> =
        by_line.into_iter().map(|changes| Line { growth: Growth::of_all(&changes), changes }).collect();
    lines.sort_by_key(|line| Reverse(line.growth.growth_bytes.unsigned_abs()));
    let with_sign = |sign| lines.iter().filter(|line| line.growth.growth_bytes.signum() == sign).collect::<Vec<_>>();
    let grown = with_sign(1);
    if grown.is_empty() {
        page.gap();
        page.line(0, "No line holds more than before.");
    }
    write_lines(&mut page, "Grew", &grown, GROWN_LINES);
    write_lines(&mut page, "Shrank", &with_sign(-1), SHRUNK_LINES);
    write_notes(&mut page, diff);
    page.finish()
}

fn side(side: &Side) -> String {
    let mut source = side.recordings.first().cloned().unwrap_or_default();
    if side.recordings.len() > 1 {
        source = format!("the sum of {source} and {}", count(side.recordings.len() as u64 - 1, "other recording"));
    }
    match &side.moment {
        Some(time) if side.approximate => format!("{source} at {time} (approximate)"),
        Some(mark) => format!("{source} at mark {mark}"),
        None => format!("{source} as last recorded"),
    }
}

fn kind(kind: Kind) -> String {
    let blocks = match kind.layer {
        _ if kind.segment => "pools' segments (arrays and cache)".into(),
        Layer::Cuda => "CUDA blocks".into(),
        framework => format!("{} arrays", framework.title()),
    };
    match kind.memory {
        Memory::Device => blocks,
        Memory::Managed => format!("{blocks} in managed memory"),
        Memory::Pinned => format!("{blocks} in pinned host memory"),
    }
}

fn change(growth: Growth) -> String {
    format!("{}{}", if growth.growth_bytes > 0 { "+" } else { "" }, signed_size(growth.growth_bytes))
}

fn span(growth: Growth) -> String {
    let held = |held: Held| match held.blocks {
        Some(0) => size(held.bytes),
        Some(blocks) => format!("{} in {}", size(held.bytes), count(blocks, "block")),
        None => format!("about {}", size(held.bytes)),
    };
    format!("{} -> {}", held(growth.before), held(growth.after))
}

fn write_lines(page: &mut Page, heading: &str, lines: &[&Line], limit: usize) {
    if lines.is_empty() {
        return;
    }
    page.gap();
    page.line(0, heading);
    lines.iter().take(limit).for_each(|line| write_line(page, line));
    if lines.len() > limit {
        page.line(1, format_args!("and {}; --json has them all", count((lines.len() - limit) as u64, "more line")));
    }
}

fn write_line(page: &mut Page, Line { changes, growth }: &Line) {
    let Some(largest) = changes.iter().max_by_key(|change| change.growth.growth_bytes.unsigned_abs()) else { return };
    let devices: BTreeSet<_> = changes.iter().flat_map(|change| &change.devices).collect();
    let devices: Vec<_> = devices.into_iter().map(u8::to_string).collect();
    let is_on_gpu = !devices.is_empty() && largest.kind.memory != Memory::Pinned;
    let gpus = if is_on_gpu { format!(" on GPU {}", devices.join(", ")) } else { String::new() };
    page.line(0, format_args!("{:>12}  {}", change(*growth), quoted(&largest.place)));
    page.line(7, format_args!("{}{gpus}: {}{}", kind(largest.kind), span(*growth), held_by(&largest.held_by)));
    if changes.iter().any(|change| change.matched == Match::Function) {
        page.line(7, "The code changed, so this counts the function's other lines too.");
    } else if let Some(line) = largest.line_before.filter(|&line| Some(line) != largest.place.line) {
        page.line(7, format_args!("This was line {line}."));
    }
    if changes.len() > 1 {
        page.line(7, format_args!("Of {} stacks that changed, this one did most:", changes.len()));
    }
    detail::stack(page, 8, &largest.stack, FRAMES);
}

fn write_notes(page: &mut Page, Diff { before, after, .. }: &Diff) {
    page.gap();
    let (old, new) = (before.recordings.len(), after.recordings.len());
    if old != new {
        page.line(0, format_args!("Note: the number of processes differs, {old} before and {new} after."));
    }
    for text in before.blind_spots.union(&after.blind_spots).take(BLIND_SPOTS) {
        page.line(0, format_args!("Note: {text}"));
    }
}
