//! Limits the memory that naming one recording may take. Sites share stacks and stacks share frames, so a small file
//! can expand to terabytes of names.

use crate::model::Frame;

/// The budget for the frames that are kept in memory, each counted once.
const DISTINCT_BYTES: usize = 128 << 20;
const DISTINCT_FRAME_BYTES: usize = 512;
/// The budgets for one stack and for all stacks, as written in a report. 100,000 sites of 60 frames each fit.
const STACK_BYTES: usize = 256 << 10;
const WRITTEN_BYTES: usize = 2 << 30;
pub const LEAST_FRAME_BYTES: usize = 200;

#[derive(Default)]
pub struct SizeBudget {
    distinct_bytes: usize,
    written_bytes: usize,
    stack_bytes: usize,
    /// Whether any stack lost frames because a budget ran out.
    pub has_cut: bool,
}

/// About how long a frame is in a report.
pub fn written_bytes(frame: &Frame) -> usize {
    let escaped_bytes =
        |text: &str| text.bytes().map(|byte| if byte < b' ' || b"\"\\".contains(&byte) { 6 } else { 1 }).sum();
    let [file, function, module]: [usize; 3] =
        [&frame.file, &frame.function, &frame.module].map(|name| name.as_deref().map_or(0, escaped_bytes));
    let path = frame.path.as_ref().map_or(0, |path| path.as_os_str().len());
    (file.max(path) + function + module + 60).max(LEAST_FRAME_BYTES)
}

impl SizeBudget {
    pub fn begin_stack(&mut self) {
        self.stack_bytes = 0;
    }

    /// Whether the budget allows naming one more distinct frame.
    pub fn admits_new_frame(&mut self) -> bool {
        let admits = self.distinct_bytes < DISTINCT_BYTES;
        self.has_cut |= !admits;
        admits
    }

    pub fn count_new_frame(&mut self, written_bytes: usize) {
        self.distinct_bytes += DISTINCT_FRAME_BYTES + 2 * written_bytes;
    }

    /// Charges `bytes` to the current stack, and returns whether they are within the budgets.
    pub fn take(&mut self, bytes: usize) -> bool {
        self.stack_bytes += bytes;
        let fits = self.stack_bytes <= STACK_BYTES && self.written_bytes + bytes <= WRITTEN_BYTES;
        self.written_bytes += if fits { bytes } else { 0 };
        self.has_cut |= !fits;
        fits
    }
}
