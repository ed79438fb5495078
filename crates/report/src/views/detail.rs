//! Lists that several views show, and how much of each.

use super::page::Page;
use crate::model::{CodeOrigin, Finding, Holding, Place, Remedy, Stack};
use crate::symbols::inside_packages;
use crate::words::{self, count, quoted, size};

/// How much of each list a view shows.
#[derive(Clone, Copy)]
pub struct Detail {
    /// How many findings, lines and the like to show.
    pub items: usize,
    /// How many frames of each stack to show.
    pub frames: usize,
    /// Whether to show each finding's stack, and the peak even in a run that has findings.
    pub is_full: bool,
}

/// Says how many of a list were not shown.
pub fn more(page: &mut Page, depth: usize, all: usize, shown: usize, noun: &str) {
    if all > shown {
        page.line(depth, format_args!("... and {}", count((all - shown) as u64, &format!("more {noun}"))));
    }
}

/// Writes a stack's first frames.
pub fn stack(page: &mut Page, depth: usize, stack: &Stack, limit: usize) {
    // Skip the CUDA runtime's inner frames, which add nothing. Its outermost frame names the call.
    let first = stack.iter().take_while(|frame| frame.origin == CodeOrigin::Cuda).count().saturating_sub(1);
    for frame in stack[first..].iter().take(limit) {
        page.line(depth, words::frame(frame));
    }
    more(page, depth, stack.len() - first, limit, "frame");
}

/// Writes a position and its source line after `label`. Only the full report has room for all of a long line,
/// and for the folder that a package is installed in.
pub fn quote(page: &mut Page, depth: usize, label: &str, place: &Place, detail: &Detail) {
    let (text, position) = (quoted(place), words::position(place));
    match text.strip_prefix(&position).filter(|_| !detail.is_full) {
        Some(source) => {
            page.clipped(depth, format_args!("{label}{}", inside_packages(&position).unwrap_or(&position)), source)
        }
        None => page.line(depth, format_args!("{label}{text}")),
    }
}

/// Writes what the first few lines hold.
pub fn holdings(page: &mut Page, depth: usize, holdings: &[Holding], detail: &Detail) {
    for holding in holdings.iter().take(detail.items) {
        quote(page, depth, &format!("{:>9}  ", size(holding.bytes)), &holding.place, detail);
        if !holding.held_by.is_empty() {
            page.list(depth, &format!("{:13}held by ", ""), &holding.held_by);
        }
    }
}

/// Writes the line to edit, and the first few things to do.
pub fn advice(page: &mut Page, finding: &Finding, detail: &Detail) {
    if let Some(place) = &finding.stored_at {
        quote(page, 2, "Edit ", place, detail);
    }
    remedies(page, 2, finding.remedies.iter().take(detail.items));
}

/// Writes the first remedy as the fix, and the others as alternatives.
pub fn remedies<'a>(page: &mut Page, depth: usize, remedies: impl IntoIterator<Item = &'a Remedy>) {
    for (index, remedy) in remedies.into_iter().enumerate() {
        page.prose(depth, if index == 0 { "Fix: " } else { "Or:  " }, words::remedy(remedy));
    }
}
