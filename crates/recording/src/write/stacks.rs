//! Text, frames and stacks. Text and frames never change once written; the caller avoids writing one twice.

use super::{Need, Writer, store_bytes};
use crate::layout::{NATIVE_OFFSET_BITS, RecordId, WORD_BYTES, Words, kind, python_frame, text};
use std::sync::atomic::AtomicU64;

/// An instruction, named so that it can be looked up after the process is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NativeFrame {
    /// The module's note. None for generated code.
    pub module: RecordId,
    /// The address in the module's file. For a caller, it lies inside the call instruction.
    pub offset: u64,
}

impl NativeFrame {
    const OFFSET_MASK: u64 = (1 << NATIVE_OFFSET_BITS) - 1;

    fn pack(self) -> u64 {
        u64::from(self.module.0) << NATIVE_OFFSET_BITS | self.offset & Self::OFFSET_MASK
    }

    pub(crate) fn unpack(word: u64) -> Self {
        Self { module: RecordId((word >> NATIVE_OFFSET_BITS) as u32), offset: word & Self::OFFSET_MASK }
    }
}

pub(super) fn python_words(frames: &[RecordId]) -> Vec<u64> {
    frames.chunks(2).map(|pair| RecordId::pack(pair[0], pair.get(1).copied().unwrap_or_default())).collect()
}

pub(super) fn native_words(frames: &[NativeFrame]) -> Vec<u64> {
    frames.iter().map(|frame| frame.pack()).collect()
}

/// Fills a stack's record. Readers pass over the zeros after the last frame.
pub(super) fn fill(record: &[AtomicU64], words: &[u64]) {
    (1..record.len()).for_each(|index| record.set(index, words.get(index - 1).copied().unwrap_or(0)));
}

impl Writer {
    /// Adds a string.
    pub fn add_text(&self, bytes: &[u8]) -> RecordId {
        self.append(kind::TEXT, text::DATA + bytes.len().div_ceil(WORD_BYTES), Need::Ordinary, |words| {
            words.set(text::LENGTH_BYTES, bytes.len() as u64);
            store_bytes(&words[text::DATA..], bytes);
        })
    }

    /// Adds a line of Python, from the texts of its file and function.
    pub fn add_python_frame(&self, file: RecordId, function: RecordId, line: u32) -> RecordId {
        self.append(kind::PYTHON_FRAME, python_frame::WORDS, Need::Ordinary, |words| {
            words.set(python_frame::FILE_AND_FUNCTION, RecordId::pack(file, function));
            words.set(python_frame::LINE, line.into());
        })
    }

    fn add_stack(&self, kind: u32, words: &[u64]) -> RecordId {
        // With few different lengths, a record that has become spare soon finds another stack that fits it.
        self.append(kind, (1 + words.len()).next_multiple_of(4), Need::Ordinary, |record| fill(record, words))
    }

    /// Adds a stack of Python frames, innermost first.
    pub fn add_python_stack(&self, frames: &[RecordId]) -> RecordId {
        self.add_stack(kind::PYTHON_STACK, &python_words(frames))
    }

    /// Adds a native stack, innermost first.
    pub fn add_native_stack(&self, frames: &[NativeFrame]) -> RecordId {
        self.add_stack(kind::NATIVE_STACK, &native_words(frames))
    }
}
