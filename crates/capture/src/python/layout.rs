//! Byte offsets in CPython's structures, for release builds on x86-64 and aarch64. `scripts/test pythons` checks every row.
//! 3.15 has the offsets of 3.14, with and without the GIL.

use super::lines::LineFormat;

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// An `int`, counting units of this many bytes.
    Index { unit_bytes: usize },
    /// A pointer into the bytecode, which starts at this offset of the code object.
    Pointer { bytecode: usize },
    /// A pointer into this thread's copy of the bytecode: the code object has the copies, the frame has the index.
    PointerIntoCopy { copies: usize, index: usize },
}

pub struct Layout {
    /// The offset of the innermost frame in a thread state, or that of a `_PyCFrame` and the frame's offset in it.
    pub to_frame: (usize, Option<usize>),
    pub frame_previous: usize,
    pub frame_code: usize,
    pub frame_instruction: usize,
    /// Where its local variables start.
    pub frame_locals: usize,
    /// Where a frame object points at its frame. Before 3.11 they are one and the same.
    pub frame_in_object: Option<usize>,
    /// Tells the interpreter's own entry frames from real ones.
    pub frame_owner: Option<usize>,
    pub position: Position,
    pub code_file: usize,
    pub code_name: usize,
    pub code_first_line: usize,
    pub code_lines: usize,
    pub line_format: LineFormat,
    /// The size of `PyObject`, whose last word is the type.
    pub object_header: usize,
    pub ascii_data: usize,
    pub unicode_data: usize,
    /// Where a string's kind, compact and ascii bits start.
    pub string_flags_shift: u32,
}

const V3_6: Layout = Layout {
    to_frame: (24, None),
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 120,
    frame_locals: 376,
    frame_in_object: None,
    frame_owner: None,
    position: Position::Index { unit_bytes: 1 },
    code_file: 96,
    code_name: 104,
    code_first_line: 36,
    code_lines: 112,
    line_format: LineFormat::Increments,
    object_header: 16,
    ascii_data: 48,
    unicode_data: 72,
    string_flags_shift: 2,
};
const V3_7: Layout = Layout { frame_instruction: 104, frame_locals: 360, ..V3_6 };
const V3_8: Layout = Layout { code_file: 104, code_name: 112, code_first_line: 40, code_lines: 120, ..V3_7 };
const V3_10: Layout = Layout {
    frame_instruction: 96,
    frame_locals: 352,
    position: Position::Index { unit_bytes: 2 },
    line_format: LineFormat::Ranges,
    ..V3_8
};
const V3_11: Layout = Layout {
    to_frame: (56, Some(8)),
    frame_previous: 48,
    frame_instruction: 56,
    frame_locals: 72,
    frame_in_object: Some(24),
    position: Position::Pointer { bytecode: 184 },
    code_file: 112,
    code_name: 120,
    code_first_line: 72,
    code_lines: 136,
    line_format: LineFormat::Locations,
    ..V3_10
};
const V3_12: Layout = Layout {
    to_frame: (56, Some(0)),
    frame_previous: 8,
    frame_code: 0,
    frame_owner: Some(70),
    position: Position::Pointer { bytecode: 192 },
    code_first_line: 68,
    ascii_data: 40,
    unicode_data: 56,
    ..V3_11
};
const V3_13: Layout = Layout { to_frame: (72, None), position: Position::Pointer { bytecode: 200 }, ..V3_12 };
const V3_13_FREE_THREADED: Layout = Layout {
    position: Position::Pointer { bytecode: 216 },
    code_file: 128,
    code_name: 136,
    code_first_line: 84,
    code_lines: 152,
    object_header: 32,
    ascii_data: 56,
    unicode_data: 72,
    ..V3_13
};
const V3_14: Layout =
    Layout { frame_owner: Some(74), frame_locals: 80, position: Position::Pointer { bytecode: 208 }, ..V3_13 };
const V3_14_FREE_THREADED: Layout = Layout {
    frame_owner: Some(78),
    position: Position::PointerIntoCopy { copies: 224, index: 72 },
    string_flags_shift: 8,
    ..V3_13_FREE_THREADED
};

impl Layout {
    pub fn is_free_threaded(&self) -> bool {
        self.object_header != V3_6.object_header
    }

    /// Where a code object has the tuple of its variables' names, which is a fixed way before its file's name.
    pub fn code_variables(&self) -> usize {
        self.code_file - if self.frame_in_object.is_some() { 16 } else { 32 }
    }

    /// The layout for what `Py_GetVersion` says. Structures still move in alphas and betas, so those get none.
    pub fn of(version: &str) -> Option<&'static Self> {
        let (minor, patch) = version.split(' ').next()?.strip_prefix("3.")?.split_once('.')?;
        if patch.contains(['a', 'b']) {
            return None;
        }
        Some(match (minor, version.contains("free-threading")) {
            ("6", false) => &V3_6,
            ("7", false) => &V3_7,
            ("8" | "9", false) => &V3_8,
            ("10", false) => &V3_10,
            ("11", false) => &V3_11,
            ("12", false) => &V3_12,
            ("13", false) => &V3_13,
            ("13", true) => &V3_13_FREE_THREADED,
            ("14" | "15", false) => &V3_14,
            ("14" | "15", true) => &V3_14_FREE_THREADED,
            _ => return None,
        })
    }
}
