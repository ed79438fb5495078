//! What went wrong: findings, failed requests and failed frees.

use super::{ArrayShape, Holding, Makeup, Place, Remedy, RowKind, Stack, Verdict};
use gpuleak_recording::engines::Part;
use gpuleak_recording::notes::FreeFault;
use gpuleak_recording::{Amount, Layer, Memory, RecordId};
use serde::Serialize;
use std::sync::Arc;

/// What memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// A model's parameters and buffers.
    Weights,
    /// What a model's forward pass makes.
    Activations,
    /// What a backward pass makes.
    Gradients,
    /// What an optimizer keeps.
    OptimizerState,
    /// A library's scratch memory.
    Workspace,
    /// What a computation that JAX has compiled takes while it runs.
    Temporaries,
    /// Inputs, results and whatever else the frames say nothing of.
    Other,
    /// Activations that are kept for a backward pass. Only a makeup tells this and the next three apart.
    SavedActivations,
    /// A transformer's key-value cache.
    KeyValueCache,
    /// What a loss function and its backward pass make.
    Loss,
    /// What an optimizer's step makes and frees again.
    OptimizerTemporaries,
    /// The unused part of CUDA graphs' private pools.
    Graphs,
    /// The unused part of frameworks' pools.
    Cache,
}

/// The memory for one purpose.
#[derive(Clone, Debug, Serialize)]
pub struct PurposeBytes {
    /// What the memory is for.
    pub purpose: Purpose,
    /// Its size.
    pub bytes: u64,
}

/// What one holder has of a finding's sites.
#[derive(Clone, Debug, Serialize)]
pub struct HolderBytes {
    /// Such as `trainer.samples[*]`.
    pub path: String,
    /// What it holds.
    #[serde(flatten)]
    pub amount: Amount,
    /// How many blocks the holder gained between the last two walks.
    pub gained_blocks: Option<u64>,
}

/// Something wrong.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The verdict that this finding supports.
    pub kind: Verdict,
    /// The line that allocates the memory.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The innermost line of a library that lies between that line and the framework, or the line of a wrapper.
    pub via: Option<Arc<Place>>,
    /// The memory concerned, before any final release.
    #[serde(flatten)]
    pub amount: Amount,
    /// Who handed it out.
    pub layer: Layer,
    /// Its kind.
    pub memory: Memory,
    /// Its device.
    pub device: Option<u8>,
    /// The Python names that keep it alive.
    pub held_by: Vec<String>,
    /// What it is for.
    pub purpose: Purpose,
    /// How fast a leak grows.
    pub bytes_per_second: Option<f64>,
    /// When the card will be full, if all its leaks go on.
    pub seconds_until_full: Option<f64>,
    /// What was seen, in words.
    pub evidence: String,
    /// The text of the first remedy, or nothing.
    pub advice: String,
    /// What to do, the surest first.
    pub remedies: Vec<Remedy>,
    /// The line to edit if it is not the allocating line, such as the line that stores the arrays.
    pub stored_at: Option<Arc<Place>>,
    /// What each holder had at the latest walk, including holders that are not the cause.
    pub holders: Vec<HolderBytes>,
    /// The other lines that allocate a part of it, the largest first.
    pub other_lines: Vec<Holding>,
    /// Whether it is about the request that failed, and not about memory that is held.
    #[serde(skip)]
    pub is_request: bool,
    /// Whether a leak has taken so much of its room that a running program is to be warned.
    #[serde(skip)]
    pub is_urgent: bool,
    /// The site that holds the most of it.
    #[serde(skip)]
    pub site: RecordId,
    /// All the sites whose memory it is about. A failed request has none.
    #[serde(skip)]
    pub sites: Vec<RecordId>,
    /// The row of the card that it is about, where that is neither arrays nor blocks.
    #[serde(skip)]
    pub row: Option<RowKind>,
    /// The stack of the site that holds the most.
    pub stack: Stack,
}

/// The kinds of observation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObservationKind {
    /// Arrays piled up behind work that was queued faster than it ran.
    Backlog,
    /// Growth that was excused as not a leak, for the reason in the observation's text.
    Growth,
    /// A pool whose arrays cannot be seen was still growing.
    HiddenGrowth,
    /// An engine failed while it started, with no request for memory refused.
    FailedStart,
    /// A pool grew far beyond its arrays.
    PoolHoarding,
    /// The process made a context and allocated nothing in it.
    UnusedContext,
    /// Autograd saved much, and no gradient was ever taken.
    UnusedGraph,
}

/// Something worth knowing that does not change the verdict.
#[derive(Debug, Serialize)]
pub struct Observation {
    /// What was seen.
    pub kind: ObservationKind,
    /// The line that allocates the memory.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The memory concerned.
    pub bytes: u64,
    /// What was seen and what to do.
    pub text: String,
    /// Whether it was still growing.
    #[serde(skip)]
    pub is_ongoing: bool,
}

/// A request that failed for lack of memory.
#[derive(Debug, Serialize)]
pub struct OutOfMemory {
    /// Counts from 1.
    pub number: u64,
    /// The line that asked.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The size asked for.
    pub request_bytes: Option<u64>,
    /// The array asked for.
    #[serde(flatten)]
    pub shape: ArrayShape,
    /// Who refused.
    pub layer: Layer,
    /// The kind of memory.
    pub memory: Memory,
    /// The device.
    pub device: Option<u8>,
    /// Seconds since the first use of CUDA.
    pub seconds: f64,
    /// Whether the program worked on, and such errors stopped.
    pub recovered: bool,
    /// How much more would have had to be free.
    pub shortfall_bytes: Option<u64>,
    /// What was in use at that moment.
    pub in_use_bytes: u64,
    /// What pools held beyond that.
    pub cached_bytes: u64,
    /// What the driver said was free.
    pub card_free_bytes: Option<u64>,
    /// What filled the card, the largest first.
    pub by_purpose: Vec<PurposeBytes>,
    /// What was in use.
    pub makeup: Makeup,
    /// The largest free piece in the pool that refused.
    pub largest_hole_bytes: Option<u64>,
    /// The free space in that pool that each line's arrays keep from being returned.
    pub pinned_by: Vec<Holding>,
    /// What each line held at that moment, the largest first.
    pub holdings: Vec<Holding>,
    /// The request's stack.
    pub stack: Stack,
}

impl OutOfMemory {
    /// What filled the card: its makeup's purposes, and the unused parts of pools.
    pub fn shares(&self) -> impl Iterator<Item = &PurposeBytes> {
        let unused = self.by_purpose.iter().filter(|share| matches!(share.purpose, Purpose::Graphs | Purpose::Cache));
        self.makeup.by_purpose.iter().chain(unused)
    }
}

/// A free that CUDA refused.
#[derive(Debug, Serialize)]
pub struct FailedFree {
    /// Why CUDA refused it.
    pub fault: FreeFault,
    /// The line that called it.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The CUDA call.
    pub call: Option<String>,
    /// The address passed.
    pub pointer: u64,
    /// CUDA's result.
    pub code: i32,
    /// How many frees failed at this stack, for any reason.
    pub count: u64,
    /// The line that allocated the block.
    pub allocated_at: Option<Arc<Place>>,
    /// The call's stack.
    pub stack: Stack,
}

impl From<Part> for Purpose {
    fn from(part: Part) -> Self {
        match part {
            Part::Weights => Self::Weights,
            Part::Cache | Part::ExtensibleCache => Self::KeyValueCache,
            Part::Compute => Self::Activations,
            Part::Graphs => Self::Graphs,
        }
    }
}
