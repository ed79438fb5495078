//! The text views of memory by purpose, by module and by shape.

use super::detail::Detail;
use super::page::Page;
use crate::model::{MakerKind, Makeup, PurposeBytes};
use crate::words::{self, size};

/// Whether the framework shows any shape.
pub fn has_shapes(makeup: &Makeup) -> bool {
    makeup.by_shape.iter().any(|row| row.shape.shape.is_some())
}

/// Each purpose with its size.
pub fn purposes<'a>(shares: impl IntoIterator<Item = &'a PurposeBytes>) -> Vec<String> {
    shares.into_iter().map(|share| format!("{} {}", words::purpose(share.purpose), size(share.bytes))).collect()
}

/// Writes the largest modules and shapes, if the framework shows any.
pub fn write(page: &mut Page, depth: usize, makeup: &Makeup, detail: &Detail) {
    if !has_shapes(makeup) {
        return;
    }
    let makers = makeup.by_module.iter().filter(|row| row.kind != MakerKind::Purpose).take(detail.items + 1);
    if makers.clone().any(|row| row.kind != MakerKind::Line) {
        page.list(
            depth,
            "By module:  ",
            &makers.map(|row| format!("{} {}", row.name, size(row.bytes))).collect::<Vec<_>>(),
        );
    }
    for (index, row) in makeup.by_shape.iter().take(detail.items).enumerate() {
        let what = words::arrays(row);
        let makers = if row.workspace { String::new() } else { row.made_by.join(", ") };
        let label = if index == 0 { "By shape:" } else { "" };
        page.clipped(depth, format_args!("{label:12}{:9} {what}   ", size(row.bytes)), &makers);
    }
}
