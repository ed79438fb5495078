//! Memory from before gpuleak attached, by its owners.

use super::detail::{Detail, more};
use super::page::Page;
use crate::diagnosis::advice::for_holder;
use crate::model::{OlderOwner, Process};
use crate::words::{count, size};
use gpuleak_recording::notes::HolderKind;

/// An owner gets a row only if it holds more than one part in this many of all owned bytes.
const LITTLE: u64 = 200;

fn write_owner(page: &mut Page, owner: &OlderOwner) {
    let name = if let [only] = &owner.held_by[..] { only } else { &owner.owner };
    let shape = owner
        .largest
        .text()
        .map(|shape| if owner.amount.blocks > 1 { format!(", up to {shape}") } else { format!(", {shape}") });
    let arrays = count(owner.amount.blocks, "array");
    page.line(2, format_args!("{:>9}  {name}   {arrays}{}", size(owner.amount.bytes), shape.unwrap_or_default()));
    if let Some(bytes) = owner.frees_bytes {
        let action = if owner.holder_kind == HolderKind::Cycle { "gc.collect()" } else { "releasing it" };
        let others =
            (!owner.released_with.is_empty()).then(|| format!(" together with {}", owner.released_with.join(", ")));
        page.prose(8, "", format_args!("Tried: {action}{} frees {}.", others.unwrap_or_default(), size(bytes)));
    }
    let is_plain = matches!(owner.holder_kind, HolderKind::Variable | HolderKind::Graph);
    if let Some((_, advice)) = for_holder(owner.holder_kind).filter(|_| !is_plain) {
        page.prose(8, "", advice);
    }
}

/// Writes the owners of the memory from before attaching, or nothing if there is no such memory.
pub fn write(page: &mut Page, process: &Process, detail: &Detail) {
    let Some(older) = process.before_attaching.as_ref().filter(|older| older.amount.bytes > 0) else { return };
    let (now, searched_bytes) = (size(older.amount.bytes), older.searched_bytes.unwrap_or(older.amount.bytes));
    let then =
        Some(size(searched_bytes)).filter(|then| *then != now).map(|then| format!(". Its owners when it was {then}"));
    page.line(1, format_args!("{now} is from before attaching, and so has no line{}:", then.unwrap_or_default()));
    let owned_bytes = older.owners.iter().map(|owner| owner.amount.bytes).fold(0, u64::saturating_add);
    let listed = older.owners.iter().take(detail.items).take_while(|it| it.amount.bytes > owned_bytes / LITTLE);
    listed.clone().for_each(|owner| write_owner(page, owner));
    more(page, 2, older.owners.len(), listed.count(), "owner");
    let rest_bytes = searched_bytes.saturating_sub(owned_bytes);
    if rest_bytes > older.amount.bytes / LITTLE {
        page.line(2, format_args!("{:>9}  with no holder found", size(rest_bytes)));
    }
}
