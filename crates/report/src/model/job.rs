//! What the processes of a job show together. A `process` is a position in the report's `processes`.

use super::{Place, Verdict};
use serde::Serialize;
use std::sync::Arc;

/// A job.
#[derive(Debug, Serialize)]
pub struct Job {
    /// Its processes' findings, with those that are alike folded into one. Most important first.
    pub findings: Vec<FoldedFinding>,
    /// Ranks that differ from most others.
    pub odd_ranks: Vec<OddRank>,
    /// The process that ran out of memory first, by its host's clock.
    pub first_to_run_out: Option<usize>,
    /// Contexts that ranks hold on other ranks' GPUs.
    pub stray_contexts: Vec<StrayContext>,
    /// Ranks below the highest that have no recording.
    pub missing_ranks: Vec<u32>,
    /// The GPUs, matched by UUID. The fullest first.
    pub cards: Vec<SharedCard>,
}

/// The same finding in one or more processes.
#[derive(Debug, Serialize)]
pub struct FoldedFinding {
    /// The verdict that this finding supports.
    pub kind: Verdict,
    /// The line that allocates the memory.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The processes that have this finding.
    pub processes: Vec<usize>,
    /// Their ranks, in order.
    pub ranks: Vec<u32>,
    /// The least memory concerned in any of them.
    pub least_bytes: u64,
    /// The most memory concerned in any of them.
    pub most_bytes: u64,
    /// The process that has the most, and the finding's position in its list.
    #[serde(skip)]
    pub largest: (usize, usize),
}

/// A rank that differs from most others.
#[derive(Debug, Serialize)]
pub struct OddRank {
    /// The rank's number.
    pub rank: u32,
    /// How it differs, in words.
    pub text: String,
}

/// A context on a GPU that another rank works on.
#[derive(Debug, Serialize)]
pub struct StrayContext {
    /// The rank that holds it.
    pub rank: u32,
    /// The GPU's UUID, as `nvidia-smi -L` prints it.
    pub uuid: String,
    /// The rank that works there.
    pub owner_rank: u32,
    /// What it takes of that card.
    pub bytes: Option<u64>,
    /// The line that created it.
    #[serde(flatten)]
    pub place: Arc<Place>,
}

/// One GPU, and the job's processes on it.
#[derive(Debug, Serialize)]
pub struct SharedCard {
    /// As `nvidia-smi -L` prints it.
    pub uuid: String,
    /// Its machine.
    pub host: String,
    /// The memory that CUDA can use.
    pub total_bytes: Option<u64>,
    /// The processes that used it.
    pub processes: Vec<usize>,
    /// The sum of their peaks, which need not have come at once.
    pub summed_peak_bytes: u64,
}
