//! The lines and frames of one process, each stored once and referred to by its position.

use gpuleak_report::model::{CodeOrigin, Frame, Holding, Place, Stack};
use gpuleak_report::words;
use indexmap::IndexSet;
use serde_json::{Value, json};

/// Whether a frame is, or may be, the user's own code.
pub fn is_own(frame: &Frame) -> bool {
    matches!(frame.origin, CodeOrigin::User | CodeOrigin::Unnamed)
}

/// A line as the page shows it.
pub fn place(place: &Place) -> Value {
    json!({"position": words::position(place), "source": place.source, "function": place.function})
}

pub struct Names<'a> {
    lines: IndexSet<&'a Place>,
    frames: IndexSet<(String, bool)>,
    deepest_stack: usize,
}

impl<'a> Names<'a> {
    pub fn new(deepest_stack: usize) -> Self {
        Self { lines: IndexSet::new(), frames: IndexSet::new(), deepest_stack }
    }

    pub fn line(&mut self, place: &'a Place) -> usize {
        self.lines.insert_full(place).0
    }

    pub fn holdings(&mut self, holdings: &'a [Holding], limit: usize) -> Vec<Value> {
        let describe = |it: &'a Holding| json!({"line": self.line(&it.place), "bytes": it.bytes, "heldBy": it.held_by});
        holdings.iter().take(limit).map(describe).collect()
    }

    pub fn stack(&mut self, stack: &Stack) -> Vec<usize> {
        let shown = stack.iter().take(self.deepest_stack).map(|frame| (words::frame(frame), is_own(frame)));
        let more = stack.len().saturating_sub(self.deepest_stack) as u64;
        let rest = (more > 0).then(|| (format!("... and {}", words::count(more, "more frame")), false));
        shown.chain(rest).map(|frame| self.frames.insert_full(frame).0).collect()
    }

    pub fn add_to(&self, process: &mut Value) {
        process["lines"] = self.lines.iter().copied().map(place).collect();
        process["frames"] = self.frames.iter().map(|(text, is_own)| json!({"text": text, "isOwn": is_own})).collect();
    }
}
