//! Lists that several views show, and how much of each.

use super::page::Page;
use crate::model::{CodeOrigin, Finding, Holding, Stack};
use crate::words::{self, count, quoted, size};

/// How much of each list a view shows.
pub struct Detail {
    /// Of findings, lines and the like.
    pub items: usize,
    /// Of each stack.
    pub frames: usize,
    /// Whether findings get their stacks, and a run with findings its peak.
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
    // The runtime's inner frames say nothing; its outermost names the call.
    let first = stack.iter().take_while(|frame| frame.origin == CodeOrigin::Cuda).count().saturating_sub(1);
    for frame in stack[first..].iter().take(limit) {
        page.line(depth, words::frame(frame));
    }
    more(page, depth, stack.len() - first, limit, "frame");
}

/// Writes what the first few lines hold.
pub fn holdings(page: &mut Page, depth: usize, holdings: &[Holding], limit: usize) {
    for holding in holdings.iter().take(limit) {
        page.line(depth, format_args!("{:>9}  {}", size(holding.bytes), quoted(&holding.place)));
        if !holding.held_by.is_empty() {
            page.line(depth, format_args!("{:13}held by {}", "", holding.held_by.join(", ")));
        }
    }
}

/// Writes the line to edit, and the first few things to do.
pub fn remedies(page: &mut Page, finding: &Finding, limit: usize) {
    if let Some(place) = &finding.stored_at {
        page.line(2, format_args!("Edit {}", quoted(place)));
    }
    for (index, remedy) in finding.remedies.iter().take(limit).enumerate() {
        page.line(2, format_args!("{} {}", if index == 0 { "Fix:" } else { "Or: " }, words::remedy(remedy)));
    }
}
