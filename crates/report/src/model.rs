//! The report as data. Its JSON form is a contract: fields are added, never renamed or removed.
//!
//! Sizes are bytes, stacks are innermost first, and an unknown figure is `null`, never 0.

use gpuleak_recording::notes::FreeFault;
use gpuleak_recording::{Amount, Layer, Memory};
use serde::Serialize;
use std::path::PathBuf;
use std::sync::Arc;

/// Frames, innermost first.
pub type Stack = Vec<Arc<Frame>>;

/// A report on any number of processes.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The version of this structure.
    pub schema: u32,
    /// The worst process's verdict.
    pub verdict: Verdict,
    /// Worst first.
    pub processes: Vec<Process>,
}

impl Report {
    /// Sorts the processes and takes the worst verdict.
    pub fn new(mut processes: Vec<Process>) -> Self {
        processes.sort_by_key(|process| (process.verdict, process.rank, process.pid));
        Self { schema: 1, verdict: processes.first().map_or(Verdict::Unknown, |worst| worst.verdict), processes }
    }
}

/// Worst first; the first that fits wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// One request was above the card's total or a pool's cap.
    OomTooBigRequest,
    /// It ran out because a site kept growing.
    OomLeak,
    /// It would fit but for dead objects: an old traceback, or uncollected cycles.
    OomRetained,
    /// It would fit but for other processes.
    OomNeighbour,
    /// A pool sits on mostly unused memory, and the request came from outside it.
    OomPoolReserved,
    /// Enough is free in the request's pool, but in no one piece.
    OomFragmentation,
    /// The work itself does not fit.
    OomWorkingSet,
    /// A site keeps growing.
    Leak,
    /// The program's own CUDA calls left blocks unfreed at a normal exit or a reset.
    Unfreed,
    /// The recording stopped early or is too damaged to judge.
    Unknown,
    /// None of the above.
    Healthy,
}

impl Verdict {
    /// Whether the program ran out of memory and did not recover.
    pub fn is_out_of_memory(self) -> bool {
        self < Self::Leak
    }
}

/// How much history a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// Enough.
    High,
    /// A very short run, or little growth.
    Low,
}

/// One process.
#[derive(Debug, Serialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its machine.
    pub host: String,
    /// Its job.
    pub job: String,
    /// Its rank in the job.
    pub rank: Option<u32>,
    /// Its arguments.
    pub command: Vec<String>,
    /// Where it started. Files inside this folder are named relative to it.
    pub folder: String,
    /// The recording's path.
    pub recording: String,
    /// How it ended.
    pub end: Ending,
    /// The answer.
    pub verdict: Verdict,
    /// How sure that is.
    pub confidence: Confidence,
    /// Most important first.
    pub findings: Vec<Finding>,
    /// Growth that is not a leak, the largest first.
    pub observations: Vec<Observation>,
    /// The GPUs it used.
    pub devices: Vec<Device>,
    /// How many allocations it made, in all layers.
    pub allocations: u64,
    /// How many requests failed for lack of memory.
    pub out_of_memory_count: u64,
    /// The first and last few of those.
    pub out_of_memory: Vec<OutOfMemory>,
    /// Frees that CUDA refused.
    pub failed_frees: Vec<FailedFree>,
    /// Every site that allocated, the largest holder first.
    pub sites: Vec<Site>,
    /// What could not be seen in this run.
    pub blind_spots: Vec<String>,
}

/// The ways a process can have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum How {
    /// With an exit status.
    Exit,
    /// By a signal that gpuleak saw.
    Signal,
    /// Gone without a word.
    Killed,
    /// Not yet.
    Running,
    /// It ran on another machine and has not said.
    Unknown,
}

/// How a process ended.
#[derive(Debug, Serialize)]
pub struct Ending {
    /// Which way.
    pub how: How,
    /// The exit status.
    pub code: Option<u8>,
    /// The signal's number.
    pub signal: Option<u8>,
    /// After a crash, the crashing thread's stack.
    pub stack: Stack,
    /// The last sample of the host's memory.
    pub host_memory: Option<HostMemory>,
}

/// The host's memory, against the tightest limit on the process.
#[derive(Debug, Serialize)]
pub struct HostMemory {
    /// In use under that limit.
    pub used_bytes: u64,
    /// The control group's limit, or the machine's memory.
    pub limit_bytes: u64,
    /// Whether nine tenths or more were in use.
    pub at_limit: bool,
}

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
    /// Inputs, results and whatever else the frames say nothing of.
    Other,
    /// The unused part of CUDA graphs' private pools.
    Graphs,
    /// The unused part of frameworks' pools.
    Cache,
}

/// The memory for one purpose.
#[derive(Debug, Serialize)]
pub struct Share {
    /// What for.
    pub purpose: Purpose,
    /// How much.
    pub bytes: u64,
}

/// Where a card's memory went.
#[derive(Debug, Serialize)]
pub struct Card {
    /// They add up to the card, where NVML gives its figures.
    pub rows: Vec<CardRow>,
    /// This process's use, as NVML and `nvidia-smi` give it.
    pub process_bytes: Option<u64>,
    /// Why some figures are estimates or missing.
    pub caveat: Option<&'static str>,
    /// If the program allocated after this was measured: when it was, in seconds since the first use of CUDA.
    pub earlier_at_seconds: Option<f64>,
}

/// One part of a card.
#[derive(Debug, Serialize)]
pub struct CardRow {
    /// `arrays`, `blocks`, `cache`, `library`, `context`, `kernels`, `streams`, `graphs`, `limits`, `rounding`,
    /// `unexplained`, `others`, `driver` or `free`.
    pub kind: &'static str,
    /// In words.
    pub name: String,
    /// Negative where the driver gave back more than it was seen to take.
    pub bytes: i64,
    /// The lines that caused most of it.
    pub lines: Vec<Holding>,
}

/// One frame. A Python frame has no module.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Frame {
    /// The source file.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// The function, demangled.
    pub function: Option<String>,
    /// The executable or library.
    pub module: Option<String>,
    /// The address in the module's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// Inlined into the next frame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// The source file's absolute path.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// Whose code it is.
    #[serde(skip)]
    pub author: Author,
}

impl Frame {
    /// `module+offset`, for a native frame.
    pub fn address(&self) -> Option<String> {
        Some(format!("{}+{:#x}", self.module.as_ref()?.rsplit('/').next()?, self.offset?))
    }
}

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Author {
    /// The user's.
    User,
    /// Python from `-c` or `exec`, which may be the user's.
    Unnamed,
    /// An installed package other than a framework.
    Library,
    /// CUDA's runtime or driver.
    Cuda,
    /// The Python interpreter's native code.
    Interpreter,
    /// A framework, the system, a vendor or a code generator.
    #[default]
    Other,
}

/// The line that a stack is blamed on. All `null` if there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// The source file.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// The function.
    pub function: Option<String>,
    /// For native code without line information, `module+offset`.
    pub address: Option<String>,
    /// The line's text, unless the file has changed since the run began.
    pub source: Option<String>,
}

/// Something wrong.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What.
    pub kind: Verdict,
    /// Where.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The innermost line of a library that lies between that line and the framework.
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
    /// What to do.
    pub advice: String,
    /// The stack of the site that holds the most of it.
    pub stack: Stack,
}

/// Something worth knowing that does not change the verdict.
#[derive(Debug, Serialize)]
pub struct Observation {
    /// What, such as `backlog` or `pool-hoarding`.
    pub kind: &'static str,
    /// Where.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// The memory concerned.
    pub bytes: u64,
    /// What was seen and what to do.
    pub text: String,
}

/// What one line holds.
#[derive(Debug, Serialize)]
pub struct Holding {
    /// The line.
    #[serde(flatten)]
    pub place: Arc<Place>,
    /// Its bytes.
    pub bytes: u64,
    /// The Python names that keep them alive.
    pub held_by: Vec<String>,
}

/// One GPU, as one process used it.
#[derive(Debug, Serialize)]
pub struct Device {
    /// Its ordinal in the process.
    pub index: u8,
    /// As `nvidia-smi -L` prints it.
    pub uuid: Option<String>,
    /// Its model.
    pub name: Option<String>,
    /// The memory that CUDA can use.
    pub total_bytes: Option<u64>,
    /// Device memory requested through CUDA calls and still live.
    pub cuda_bytes: u64,
    /// Live in frameworks' arrays.
    pub pool_live_bytes: u64,
    /// Taken by frameworks' pools, whether in use or cached.
    pub pool_reserved_bytes: u64,
    /// The most in frameworks' arrays at once.
    pub pool_peak_bytes: u64,
    /// The most in use at once: arrays, and CUDA blocks that are not segments.
    pub peak_bytes: u64,
    /// The most requested through CUDA calls at once.
    pub cuda_peak_bytes: u64,
    /// Live managed memory.
    pub managed_bytes: u64,
    /// Live page-locked host memory.
    pub pinned_bytes: u64,
    /// Other processes' memory, opened through IPC.
    pub imported_bytes: u64,
    /// Where the card's memory went.
    pub card: Card,
    /// The process's use of the card that no row accounts for.
    pub unexplained_bytes: Option<i64>,
    /// The lines that held most at the peak.
    pub at_peak: Vec<Holding>,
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
    /// What was in use at that moment.
    pub in_use_bytes: u64,
    /// What pools held beyond that.
    pub cached_bytes: u64,
    /// What the driver said was free.
    pub card_free_bytes: Option<u64>,
    /// What filled the card, the largest first.
    pub by_purpose: Vec<Share>,
    /// The largest free piece in the pool that refused.
    pub largest_hole_bytes: Option<u64>,
    /// The free space in that pool that each line's arrays keep from being returned.
    pub pinned_by: Vec<Holding>,
    /// What each line held at that moment, the largest first.
    pub holdings: Vec<Holding>,
    /// The request's stack.
    pub stack: Stack,
}

/// A free that CUDA refused.
#[derive(Debug, Serialize)]
pub struct FailedFree {
    /// Why.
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

/// A distinct stack, per layer, kind of memory and device.
#[derive(Debug, Serialize)]
pub struct Site {
    /// Who handed the blocks out.
    pub layer: Layer,
    /// Their kind.
    pub memory: Memory,
    /// Their device.
    pub device: Option<u8>,
    /// Whether they are CUDA blocks that a pool took for its own.
    pub segment: bool,
    /// Whether they are another process's, opened through IPC.
    pub imported: bool,
    /// What they are for.
    pub purpose: Purpose,
    /// The CUDA call.
    pub call: Option<String>,
    /// Held at the end of the program's work.
    pub live_bytes: u64,
    /// In this many blocks.
    pub live_blocks: u64,
    /// Held when the device's memory of this kind peaked.
    pub bytes_at_peak: u64,
    /// Blocks ever allocated.
    pub allocations: u64,
    /// Their total size.
    pub allocated_bytes: u64,
    /// The Python names that keep the live blocks alive.
    pub held_by: Vec<String>,
    /// Where they were allocated.
    pub stack: Stack,
    /// The line that this is blamed on.
    #[serde(skip)]
    pub place: Arc<Place>,
}
