//! Every number that a verdict turns on, with its reason.

use crate::named::NamedRecording;
use gpuleak_recording::{Memory, SiteKind};

pub use crate::accounting::idle::LEAST_LAUNCHES;

/// Two of a thing may be the old one and its replacement. Three are a series.
pub const LEAST_ROUNDS: u64 = 3;
/// Small things come in threes and fours for many reasons.
pub const LEAST_SMALL_ROUNDS: u64 = 5;
/// A series of this length is no accident.
pub const CERTAIN_ROUNDS: u64 = 10;
/// Blocks of random sizes set a few records by chance, and a helper may be called from a few places. So growth in
/// size alone, or over many stacks, needs this many rounds.
pub const LEAST_INDIRECT_ROUNDS: u64 = 12;
/// A run of fewer allocations is too short to be sure that it is healthy.
pub const SHORT_RUN_ALLOCATIONS: u64 = 100;

/// A gain must be this many times the largest fall before it, or it may be only one more epoch's results.
pub const ABOVE_SWINGS: f64 = 1.5;
/// A stretch is cut into this many slices to see what was given back at that scale.
pub const SLICES: u64 = 8;
/// A pause ends growth if it is this many times the longest before it, and chance would give it less often than this.
pub const PAUSE_FACTOR: u64 = 3;
pub const PAUSE_CHANCE: f64 = 0.001;
/// Counts differ beyond chance if they are so many standard deviations apart.
pub const DEVIATIONS: f64 = 3.0;

/// A share of a whole, as one part in so many.
#[derive(Clone, Copy)]
pub enum Share {
    Half = 2,
    /// More than this of a container was its latest batch of results, and the rest at most the one before.
    Third = 3,
    Quarter = 4,
    /// Of the memory in use at an error. The failing step's peak was still to come, so less would hardly cure it.
    Tenth = 10,
    /// Of the peak or of the card, what a user would notice. Of a cache's entries, more than stale addresses explain.
    Twentieth = 20,
    /// Of a run's length, too brief to judge. Of the memory in use, enough for growth to break steps that just fitted.
    Hundredth = 100,
}

impl Share {
    pub fn of(self, whole: u64) -> u64 {
        whole / self as u64
    }

    pub fn is_exceeded(self, part: u64, whole: u64) -> bool {
        part > self.of(whole)
    }
}

pub fn is_nearly_all(part: u64, whole: u64) -> bool {
    part >= whole - Share::Quarter.of(whole)
}

const MIB: u64 = 1024 * 1024;
/// Less is never worth a user's time, and more always is.
const SIZEABLE_BYTES: [u64; 2] = [16 * MIB, ALWAYS_SIZEABLE_BYTES];
pub const ALWAYS_SIZEABLE_BYTES: u64 = 256 * MIB;

/// Whether so much of this kind of memory is worth a word.
pub fn is_sizeable(run: &NamedRecording, kind: SiteKind, bytes: u64) -> bool {
    let account = run.recording.accounts.iter().find(|it| (it.device, it.memory) == (kind.device, kind.memory));
    let [least, most] = SIZEABLE_BYTES;
    bytes >= Share::Twentieth.of(account.map_or(0, |account| account.peak_bytes)).clamp(least, most)
}

/// Whether growth has taken a noticeable share of the room that the rest of the work leaves it.
pub fn threatens_the_run(run: &NamedRecording, kind: SiteKind, bytes: u64) -> bool {
    let account = run.recording.accounts.iter().find(|it| (it.device, it.memory) == (kind.device, kind.memory));
    let of_the_rest = account.map_or(0, |account| account.peak_bytes.saturating_sub(bytes));
    let limit_bytes = run.limit_bytes(kind.layer, kind.device).filter(|_| kind.memory == Memory::Device);
    let [least, most] = SIZEABLE_BYTES;
    bytes >= limit_bytes.map_or(most, |limit| Share::Twentieth.of(limit.saturating_sub(of_the_rest)).max(least))
}
