//! What to do. Each remedy is a row: when it applies, what it saves, and its words.

pub mod leak;
pub mod settings;
pub mod working_set;

use crate::model::{Remedy, RemedyKind};
use gpuleak_recording::notes::HolderKind;

/// What to do about a holder that a programmer does not think of.
pub fn for_holder(kind: HolderKind) -> Option<(RemedyKind, &'static str)> {
    Some(match kind {
        HolderKind::Variable => return None,
        HolderKind::Graph => {
            (RemedyKind::Graph, "These tensors keep their autograd graph. Store .item() or .detach() instead.")
        }
        HolderKind::Cycle => {
            (RemedyKind::Cycle, "These wait for Python's garbage collector. Break the cycle, or call gc.collect().")
        }
        HolderKind::OldTraceback => (
            RemedyKind::Traceback,
            "An earlier exception's traceback keeps these alive. Keep str(error) instead, and retry after the except block, not inside it.",
        ),
        HolderKind::LastTraceback => (
            RemedyKind::Notebook,
            "The last traceback keeps these alive. Replace it by running a cell with 1/0, then call gc.collect().",
        ),
        HolderKind::CellOutput => (
            RemedyKind::Notebook,
            "The notebook keeps each cell's result. Release Out[N] with %xdel _N, and end a cell with ; to keep none.",
        ),
    })
}

/// Says of each remedy with a known saving whether that covers `needed_bytes`.
pub fn weigh(remedies: &mut [Remedy], needed_bytes: u64) {
    remedies.iter_mut().for_each(|remedy| remedy.enough = remedy.saves_bytes.map(|bytes| bytes >= needed_bytes));
}
