//! One card in the text views: where its memory went, and its peak.

use super::detail::{Detail, holdings};
use super::makeup;
use super::page::Page;
use crate::model::{Device, Purpose, RowKind};
use crate::words::{signed_size, size};

const LINES_PER_ROW: usize = 3;

/// Writes where a card's memory went.
pub fn write_breakdown(page: &mut Page, device: &Device, detail: &Detail) {
    let total = device.total_bytes.map(|total| format!(", {}", size(total))).unwrap_or_default();
    let cap = device.binding_cap_bytes().map(|cap| format!(", cap {}", size(cap))).unwrap_or_default();
    let heading = format!("GPU {}{total}{cap}   ", device.index);
    let elsewhere = [
        ("arrays asleep off the card", device.asleep_bytes),
        ("managed", device.managed_bytes),
        ("pinned host memory", device.pinned_bytes),
        ("opened from other processes", device.imported_bytes),
    ];
    let elsewhere =
        elsewhere.into_iter().filter(|&(_, bytes)| bytes > 0).map(|(name, bytes)| format!("{name} {}", size(bytes)));
    if detail.is_full {
        page.line(1, heading + device.name.as_deref().unwrap_or_default());
        for row in &device.card.rows {
            page.line(2, format_args!("{:>9}  {}", signed_size(row.bytes), row.name));
            // A pool's segments are taken by the lines that grow it, which says nothing about what is cached now.
            let items = if row.kind == RowKind::Cache { 0 } else { LINES_PER_ROW };
            holdings(page, 4, &row.lines, &Detail { items, ..*detail });
        }
        if let bytes @ 1.. = device.card.graph_capture_bytes {
            page.line(2, format_args!("Of these, {} came with the capture of CUDA graphs.", size(bytes)));
        }
        elsewhere.for_each(|text| page.line(2, format_args!("Besides: {text}")));
    } else {
        let rows = device.card.rows.iter().map(|row| format!("{} {}", row.name, signed_size(row.bytes)));
        page.list(1, &heading, &rows.chain(elsewhere).collect::<Vec<_>>());
    }
    if let Some(seconds) = device.card.earlier_at_seconds {
        page.line(2, format_args!("Measured {seconds:.1} s into the recording; the program went on after that."));
    }
    if let Some(caveat) = device.card.caveat {
        page.prose(2, "", caveat);
    }
}

pub(super) fn write_peak(page: &mut Page, device: &Device, shows_headroom: bool, detail: &Detail) {
    if device.peak_bytes == 0 {
        return;
    }
    let room = device.limit_bytes().filter(|_| shows_headroom);
    let headroom = room.map(|room| format!(", with {} to spare", size(room.saturating_sub(device.peak_bytes))));
    page.line(1, format_args!("Peak {}{}:", size(device.peak_bytes), headroom.unwrap_or_default()));
    holdings(page, 2, &device.at_peak, detail);
    let purposes = &device.peak_makeup.by_purpose;
    if makeup::has_shapes(&device.peak_makeup) || purposes.iter().any(|it| it.purpose == Purpose::Weights) {
        page.list(2, "By purpose: ", &makeup::purposes(purposes));
        makeup::write(page, 2, &device.peak_makeup, detail);
    }
}
