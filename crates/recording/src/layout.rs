//! Where everything lies. The file is an array of little-endian 64-bit words; all offsets count words.
//!
//! Within a format version, fields are only ever added: at the end of a record, or as a new kind of record.

use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const MAGIC: u64 = u64::from_le_bytes(*b"GPULEAK\0");
pub const VERSION: u64 = 1;
pub const WORD_BYTES: usize = 8;
pub const CACHE_LINE_WORDS: usize = 8;
pub const MAX_FILE_BYTES: usize = 256 << 20;

/// A record's offset in the file. Zero stands for "none".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordId(pub u32);

impl RecordId {
    /// No record.
    pub const NONE: Self = Self(0);

    /// Whether this names a record.
    #[inline]
    pub fn is_some(self) -> bool {
        self != Self::NONE
    }

    pub(crate) fn pack(low: Self, high: Self) -> u64 {
        u64::from(low.0) | u64::from(high.0) << 32
    }

    #[inline]
    pub(crate) fn unpack(word: u64) -> (Self, Self) {
        (Self(word as u32), Self((word >> 32) as u32))
    }
}

pub mod header {
    pub const MAGIC: usize = 0;
    pub const VERSION: usize = 1;
    /// Words in use. Raised only after a new record is complete.
    pub const COMMITTED: usize = 2;
    pub const END: usize = 3;
    /// A set of [`super::Gap`] bits.
    pub const GAPS: usize = 4;
    /// The last sign of life, about once a second.
    pub const LAST_SEEN_UNIX_MS: usize = 5;
    /// Not 0 in a copy that was published to a shared folder.
    pub const IS_COPY: usize = 6;
    /// The inode number and birth time of the file as first written. Someone who sends a file cannot know them.
    pub const INODE_IDENTITY: [usize; 2] = [7, 10];
    pub const CLOCK: usize = 8;
    /// Roughly how many kernels and graphs were launched.
    pub const LAUNCHES: usize = 9;
    /// One more than the clock from which on every use of a block was seen, or 0 if uses were not followed.
    pub const USES_SEEN_SINCE: usize = 11;
    /// The number of events so far, and the number at which the live blocks are next listed.
    pub const EVENTS: usize = 12;
    pub const NEXT_LIST: usize = 13;
    /// The number of the program's steps, and the clock at which the latest began.
    pub const STEPS: usize = 14;
    pub const STEP_BEGAN: usize = 15;
    /// A series of the milliseconds since the recording began.
    pub const TIMELINE: usize = 16;
    /// Like `STEPS` and `STEP_BEGAN`, for the steps that were backward passes.
    pub const BACKWARD_PASSES: usize = 20;
    pub const BACKWARD_BEGAN: usize = 21;
    pub const WORDS: usize = 32;
}

/// The first word of a record holds its kind and, in the upper half, its length including that word.
pub mod kind {
    pub const PADDING: u32 = 1;
    pub const TEXT: u32 = 2;
    pub const PYTHON_FRAME: u32 = 3;
    pub const PYTHON_STACK: u32 = 4;
    pub const NATIVE_STACK: u32 = 5;
    pub const ACCOUNT: u32 = 6;
    pub const SITE: u32 = 7;
    pub const HISTORY: u32 = 8;
    pub const NOTE: u32 = 9;
    pub const CRASH: u32 = 10;
    /// A part of a site's counters, laid out as a site is. Only release 0.1.0 wrote these, and records of kind 12.
    pub const SHARE: u32 = 11;
    /// The next words of the [`crate::trace`].
    pub const TRACE: u32 = 13;
    /// The next part of the ring of [`crate::events`].
    pub const EVENTS: u32 = 14;
    pub const BLOCK_LIST: u32 = 15;
}

/// The live arrays and segments at one moment, each in the two words of an event.
pub mod block_list {
    /// The checksum of all words that follow. It is written last.
    pub const CHECKSUM: usize = 1;
    /// The number of the out-of-memory error that this list was taken at, or 0.
    pub const ERROR: usize = 2;
    /// The header's count of events at that moment.
    pub const EVENT_COUNT: usize = 3;
    /// How many blocks follow, and how many events after those. Only an error's list has events.
    pub const BLOCKS: usize = 4;
    pub const EVENTS: usize = 5;
    pub const DATA: usize = 6;
    /// The value of `BLOCKS` when there were too many to list.
    pub const TOO_MANY: u64 = u64::MAX;

    pub fn checksum(words: impl Iterator<Item = u64>) -> u64 {
        words.fold(1, |sum, word| (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

/// Text, and the crash record, are a byte count followed by the bytes.
pub mod text {
    pub const LENGTH_BYTES: usize = 1;
    pub const DATA: usize = 2;
}

pub mod python_frame {
    pub const FILE_AND_FUNCTION: usize = 1;
    pub const LINE: usize = 2;
    pub const WORDS: usize = 3;
}

/// A native frame is one word: the module's record above this many bits of address in the module's file.
pub const NATIVE_OFFSET_BITS: u32 = 38;

/// The totals of one kind of memory on one device. Each gauge is a level followed by its peak.
pub mod account {
    pub const KIND: usize = 1;
    pub const IN_USE: usize = 2;
    pub const POOL: usize = 4;
    pub const CUDA: usize = 6;
    pub const PEAK: usize = 1;
    pub const WORDS: usize = 8;
}

/// Each amount is a byte count followed by a block count.
pub mod site {
    pub const KIND: usize = 1;
    /// In the upper half: a site's [`gains`], or for a share, its site.
    pub const ACCOUNT: usize = 2;
    pub const LIVE: usize = 3;
    pub const ALLOCATED: usize = 5;
    /// The account's peak when this site last changed. If the peak has moved since, `LIVE` is the figure at the peak.
    pub const PEAK_SEEN: usize = 7;
    pub const BYTES_AT_PEAK: usize = 8;
    pub const AFTER_LAST_ALLOCATION: usize = 9;
    pub const LAST_ALLOCATION_CLOCK: usize = 11;
    /// Only for the writer: the site's high-water mark of blocks, and in the upper half that of bytes, in units.
    pub const MOST: usize = 12;
    pub const MOST_UNIT_BYTES: u64 = 512;
    pub const MOST_BLOCKS_CLOCK: usize = 13;
    pub const SERIES: usize = 14;
    pub const FIRST_ALLOCATION_CLOCK: usize = 17;
    pub const FREED_AT_SHUTDOWN: usize = 18;
    pub const TORN_DOWN: usize = 20;
    pub const LAST_TORN_DOWN: usize = 22;
    /// The part of `LIVE` that has no memory beneath it. Only arrays in a pool sleep, and those are never torn down.
    pub const ASLEEP_BYTES: usize = LAST_TORN_DOWN;
    pub const LAST_TEARDOWN_CLOCK: usize = 24;
    pub const FAILURES: usize = 25;
    pub const PYTHON_STACKS: usize = 26;
    pub const NATIVE_STACK_AND_CALL: usize = 27;
    pub const LAST_ALLOCATION_LAUNCHES: usize = 28;
    pub const FIRST_ALLOCATION_LAUNCHES: usize = 29;
    /// How many of the blocks freed since the site's last allocation had been read since that allocation. Above
    /// [`FED_SHIFT`], a count from 0 to 3 of how often lately a freed block had been read by an operation other than
    /// the one that replaced it. Both mean nothing where uses were not followed.
    pub const FREED_READ: usize = 30;
    pub const FED_SHIFT: u32 = 62;
    /// The [`checksum`] of `LIVE` and `ALLOCATED`, written last, so that a reader can detect a half-written change.
    pub const CHECKSUM: usize = 31;
    pub const WORDS: usize = 32;

    /// From the `ACCOUNT` word: in how many steps the site held more blocks than ever before, and the lower bits of the
    /// number of the last such step.
    pub fn gains(word: u64) -> (u16, u16) {
        ((word >> 32) as u16, (word >> 48) as u16)
    }

    pub fn with_gains(word: u64, steps: u16, last_step: u16) -> u64 {
        u64::from(word as u32) | u64::from(steps) << 32 | u64::from(last_step) << 48
    }

    #[inline]
    pub fn asleep_bytes(word_at: impl Fn(usize) -> u64) -> u64 {
        if crate::SiteKind::is_pooled_array(word_at(KIND)) { word_at(ASLEEP_BYTES).min(word_at(LIVE)) } else { 0 }
    }

    #[inline]
    pub fn checksum(word_at: impl Fn(usize) -> u64) -> u64 {
        (0..4).fold(0, |sum, index| sum ^ word_at(LIVE + index).rotate_left(index as u32 * 13))
    }
}

/// A value over time: the tick that is still open, and the history of those before it.
pub mod series {
    pub const OPEN_TICK: usize = 0;
    pub const OPEN_RANGE: usize = 1;
    pub const HISTORY: usize = 2;
    /// The value of the `HISTORY` word while the series has no history record, and its changes go unrecorded.
    pub const SKIPPED: u64 = 1 << 32;
    pub const WORDS: usize = 3;
}

/// JSON that may be rewritten in place. A checksum exposes a half-written one.
pub mod note {
    pub const CHECKSUM: usize = 1;
    pub const LENGTH_BYTES: usize = 2;
    pub const DATA: usize = 3;

    /// A whole record for a note.
    pub fn record(note: &impl serde::Serialize) -> Vec<u64> {
        let mut json = serde_json::to_vec(note).unwrap_or_default();
        let (sum, length_bytes) = (checksum(&json), json.len());
        json.resize(length_bytes.next_multiple_of(super::WORD_BYTES), 0);
        let head = u64::from(super::kind::NOTE) | ((DATA + json.len() / super::WORD_BYTES) as u64) << 32;
        let data = json.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        [head, sum, length_bytes as u64].into_iter().chain(data).collect()
    }

    /// 64-bit FNV-1a.
    pub fn checksum(bytes: &[u8]) -> u64 {
        bytes.iter().fold(0xcbf2_9ce4_8422_2325, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    }
}

/// How the process said that it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It exited with this status.
    Exit(u8),
    /// This signal ended it.
    Signal(u8),
    /// It called `exec`, which had not failed.
    Exec,
    /// It went on without gpuleak.
    Detached,
}

impl End {
    pub(crate) fn pack(self) -> u64 {
        match self {
            Self::Exit(code) => 1 << 8 | u64::from(code),
            Self::Signal(number) => 2 << 8 | u64::from(number),
            Self::Exec => 3 << 8,
            Self::Detached => 4 << 8,
        }
    }

    pub(crate) fn unpack(word: u64) -> Option<Self> {
        match word >> 8 {
            1 => Some(Self::Exit(word as u8)),
            2 => Some(Self::Signal(word as u8)),
            3 => Some(Self::Exec),
            4 => Some(Self::Detached),
            _ => None,
        }
    }
}

/// Something the recording lacks, noted where there may be no room for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// A fault in gpuleak ended the recording before the program ended.
    StoppedEarly = 1,
    /// The file could not grow, so later stacks, histories and notes are missing.
    OutOfRoom = 2,
    /// There were so many sites that later ones with few blocks got no history.
    FewHistories = 4,
    /// Another program cut the file short or wrote over it, which ended the recording.
    FileLost = 8,
    /// There was no room to store an out-of-memory error.
    ErrorLost = 16,
    /// A pool from before attaching could not be listed. A blind spot names it.
    UnlistedPool = 32,
}

/// Plain loads and stores, for words that one thread writes at a time.
pub trait Words {
    fn at(&self, index: usize) -> u64;
    fn set(&self, index: usize, value: u64);
}

impl Words for [AtomicU64] {
    // x86-64 never reorders loads. Elsewhere, what a word points to could be read before the word.
    #[inline]
    fn at(&self, index: usize) -> u64 {
        self[index].load(if cfg!(target_arch = "x86_64") { Relaxed } else { std::sync::atomic::Ordering::Acquire })
    }

    // Release keeps the stores in program order, which is what makes a kill between two of them harmless.
    #[inline]
    fn set(&self, index: usize, value: u64) {
        self[index].store(value, std::sync::atomic::Ordering::Release);
    }
}
