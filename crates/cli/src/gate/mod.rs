//! Whether a run passes in CI. `docs/ci.md` explains the rules. The parsers take any input, in linear time.

mod baseline;
mod hiding;
mod pattern;
mod quantity;
mod suppressions;

pub use baseline::{Baseline, Earlier};
pub use hiding::{any_matches, suppress};
pub use pattern::Pattern;
pub use quantity::{BadQuantity, Tolerance, parse_size, parse_tolerance};
pub use suppressions::{BadLine, Suppression, parse_suppressions};

use gpuleak_report::model::{Device, Process, Verdict};

/// What a run is held to, besides its verdict.
#[derive(Debug)]
pub struct Limits {
    /// The most that one process may use of one GPU.
    pub max_peak_bytes: Option<u64>,
    /// The earlier run whose findings and peaks are accepted.
    pub baseline: Option<Baseline>,
    /// How much a known finding or the peak may grow.
    pub tolerance: Tolerance,
}

/// How a finding compares with the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The baseline does not have it, or it is an out-of-memory finding.
    New,
    /// It had this many bytes, and has grown beyond the tolerance.
    Grown(u64),
    /// It had this many bytes, and passes.
    Known(u64),
}

/// A limit that a peak is above, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// [`Limits::max_peak_bytes`].
    MaxPeak(u64),
    /// The baseline's peak, by more than the tolerance.
    Baseline(u64),
}

/// The result of a check, worst first. A certain failure outranks an unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Something is wrong.
    Failed,
    /// Something could not be judged.
    Unknown,
    /// Everything was judged, and nothing is wrong.
    Passed,
}

/// How one process fared.
#[derive(Debug)]
pub struct Outcome {
    /// The process, without its sites, marks, errors and suppressed findings.
    pub process: Process,
    /// One for each finding.
    pub standings: Vec<Standing>,
    /// The limits that its highest peak is above.
    pub excesses: Vec<Excess>,
    /// Whether a part of the run is missing from the recording.
    pub is_incomplete: bool,
}

/// The GPU of which a process used most.
pub fn fullest_device(process: &Process) -> Option<&Device> {
    process.devices.iter().max_by_key(|device| device.peak_bytes)
}

impl Limits {
    /// Holds one process to the limits.
    pub fn apply(&self, mut process: Process, is_incomplete: bool) -> Outcome {
        (process.sites, process.marks, process.out_of_memory) = Default::default();
        let allows = |known_bytes, bytes| self.tolerance.allows(known_bytes, bytes);
        let known = match &self.baseline {
            Some(baseline) => baseline.bytes_of(&process.findings, allows),
            None => vec![None; process.findings.len()],
        };
        let standings = process.findings.iter().zip(known).map(|(finding, known_bytes)| {
            match known_bytes.filter(|_| !finding.kind.is_out_of_memory()) {
                Some(bytes) if allows(bytes, finding.amount.bytes) => Standing::Known(bytes),
                Some(bytes) => Standing::Grown(bytes),
                None => Standing::New,
            }
        });
        let peak_bytes = process.peak_bytes();
        let earlier_bytes = self.baseline.as_ref().map(|baseline| baseline.peak_bytes_of(&process.command));
        let excesses = [
            self.max_peak_bytes.filter(|&bytes| peak_bytes > bytes).map(Excess::MaxPeak),
            earlier_bytes.filter(|&bytes| !allows(bytes, peak_bytes)).map(Excess::Baseline),
        ];
        let (standings, excesses) = (standings.collect(), excesses.into_iter().flatten().collect());
        Outcome { process, standings, excesses, is_incomplete }
    }
}

impl Outcome {
    /// Whether it passes.
    pub fn status(&self) -> Status {
        if !self.excesses.is_empty() || self.standings.iter().any(|standing| !matches!(standing, Standing::Known(_))) {
            Status::Failed
        } else if self.is_incomplete || self.process.verdict == Verdict::Unknown {
            Status::Unknown
        } else {
            Status::Passed
        }
    }
}

/// A suppression, and what came of it.
#[derive(Debug)]
pub struct Usage<'a> {
    /// Its file.
    pub file: &'a std::path::Path,
    /// The suppression itself.
    pub suppression: &'a Suppression,
    /// In how many recordings it hid something.
    pub recordings: usize,
}

/// How all the recordings fared.
#[derive(Debug)]
pub struct Check<'a> {
    /// What they were held to.
    pub limits: &'a Limits,
    /// One for each recording that could be read.
    pub outcomes: Vec<Outcome>,
    /// The error for each recording that could not be read.
    pub unreadable: Vec<String>,
    /// Every suppression.
    pub usages: Vec<Usage<'a>>,
}

impl Check<'_> {
    /// The worst status, or `Unknown` if there is no recording.
    pub fn status(&self) -> Status {
        let unreadable = self.unreadable.iter().map(|_| Status::Unknown);
        self.outcomes.iter().map(Outcome::status).chain(unreadable).min().unwrap_or(Status::Unknown)
    }
}
