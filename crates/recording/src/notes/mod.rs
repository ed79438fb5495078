//! Rare facts and events, stored as JSON so that fields can be added. Readers skip notes they do not know.

mod fit;
mod holders;
mod shapes;
mod trials;
mod uses;

pub use fit::{Attempt, EarlierFailure, FIT_VARIABLE, Fit, FitRequest, Growth, Halt, Outcome, Room, Varied};
pub use holders::{Bound, Container, Framework, Holder, HolderKind, Holders, SiteHolders, function_of_local};
pub use shapes::{ModuleName, Shapes, SiteShape};
pub use trials::{Purge, Trial, Trials};
pub use uses::{BlockUse, SiteUse, Uses};

use crate::layout::header;
use crate::{Amount, Layer, Memory, RecordId, Shape};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// One note.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// Who was recorded. Always the first note.
    Process(Process),
    /// A GPU that the process used.
    Device(Device),
    /// An executable or library that native frames refer to.
    Module(Module<'static>),
    /// Something that could not be seen, in words.
    BlindSpot(String),
    /// A free that CUDA refused.
    FailedFree(FailedFree),
    /// A request that could not be met.
    OutOfMemory(OutOfMemory),
    /// The latest segment that CUDA refused a pool, numbered as the next error in case the pool gives up.
    RefusedSegment(OutOfMemory),
    /// The failed CUDA call of this number was at once made again, and succeeded.
    Retried(u64),
    /// The longest stretch so far in which MXNet's engine always had work waiting.
    Backlog(Backlog),
    /// What was on a card at one moment.
    Card(Card),
    /// What keeps arrays alive.
    Holders(Holders),
    /// What kept them alive just after the latest out-of-memory error.
    HoldersAtError(Holders),
    /// What releasing their holders freed.
    Trials(Trials),
    /// What releasing the holders freed, just after the latest out-of-memory error.
    TrialsAtError(Trials),
    /// The user was warned of a leak, so many milliseconds after the recording began.
    Warned(u64),
    /// When the live blocks were last used.
    Uses(Uses),
    /// The shape, module and autograd node of each site's largest array.
    Shapes(Shapes),
    /// The state of a run under `gpuleak fit`.
    Fit(Fit),
    /// How full the host's memory was.
    HostMemory(HostMemory),
    /// A moment that the program named.
    Mark(Mark),
    /// Source that is in no file.
    Cell(Cell),
    /// The names of native frames, in a copy that is to be read without the program's binaries.
    Names(Vec<NamedAddress>),
}

/// The functions at one address.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedAddress {
    /// The [`Module::path`].
    pub module: String,
    /// The address in the module's file.
    pub offset: u64,
    /// Inlined functions first. Empty if the file has no symbol there.
    pub names: Vec<Name>,
}

/// One function at an address.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Name {
    /// The function, demangled.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

/// A notebook's cell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cell {
    /// The file name that its frames have.
    pub file: String,
    /// What the notebook calls it, such as `Cell In[3]`.
    pub title: String,
    /// Its source, which may lack strings and comments.
    pub text: String,
    /// If set, the text is this one line as it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// The recorded process. Of its environment, this note has only the job and rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its id, in its own namespace.
    pub pid: u32,
    /// Tells this recording from any other, whatever their host names and process ids.
    pub id: u64,
    /// Its parent's id, followed by those of the further ancestors that run under gpuleak.
    pub ancestor_pids: Vec<u32>,
    /// Equal for a process that was launched under gpuleak and for its descendants of the same rank.
    pub launch: u64,
    /// The machine's name.
    pub host: String,
    /// See [`crate::host::boot_id`].
    pub boot_id: Option<String>,
    /// Which processes belong together.
    pub job: String,
    /// Whether the user chose that name.
    pub is_job_named: bool,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// Its arguments.
    pub command: Vec<String>,
    /// For a worker that `multiprocessing` spawned, the arguments of the program that it works for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub job_command: Vec<String>,
    /// The folder it started in, against which relative source paths are resolved.
    pub folder: String,
    /// When it started.
    pub started_unix_ms: u64,
    /// When it first used CUDA. Other times are counted from here.
    pub began_unix_ms: u64,
    /// Where the process created the recording.
    pub original: String,
    /// Packages and folders that count as the user's own code.
    pub own: Vec<String>,
    /// Whether it had used CUDA before gpuleak attached. `began_unix_ms` is then the time of attaching.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_older_memory: bool,
}

impl Process {
    /// Whether `multiprocessing` started a process with these arguments.
    pub fn is_spawned_by(command: &[String]) -> bool {
        command.iter().any(|argument| argument.starts_with("from multiprocessing."))
    }

    /// The command that a user typed to start this.
    pub fn typed_command(&self) -> &[String] {
        if self.job_command.is_empty() { &self.command } else { &self.job_command }
    }
}

/// A GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// Its ordinal in the process.
    pub index: u8,
    /// As `nvidia-smi -L` prints it.
    pub uuid: Option<String>,
    /// The model.
    pub name: Option<String>,
    /// The memory that CUDA can use.
    pub total_bytes: Option<u64>,
}

/// An executable or library, with what is needed to tell whether the file is still the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module<'a> {
    /// Where it was loaded from.
    pub path: Cow<'a, str>,
    /// Its GNU build id; empty if it has none.
    pub build_id: Cow<'a, [u8]>,
    /// For a module without a build id: the file's size in bytes and its modification time in nanoseconds.
    pub size_and_time: Option<(u64, i64)>,
}

/// Why a free was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FreeFault {
    /// The block had been freed already.
    Double,
    /// The address lies inside a block, not at its start.
    Interior,
    /// The block must be freed by another call.
    WrongKind,
    /// The address is in no block that was seen.
    UnknownAddress,
}

/// The first refused free of its kind at a stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedFree {
    /// The site that has the call's stack and counts its failures.
    pub site: RecordId,
    /// What was wrong.
    pub fault: FreeFault,
    /// The address passed.
    pub address: u64,
    /// CUDA's result.
    pub code: i32,
    /// The site that allocated the block, if there was one.
    pub allocated_at: RecordId,
}

/// A failed request, and the state of its device at that moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutOfMemory {
    /// Counts from 1. Only the first and last few are kept.
    pub number: u64,
    /// When, in allocations.
    pub clock: u64,
    /// When, since the recording began.
    pub elapsed_ms: u64,
    /// The site that has the request's stack.
    pub site: RecordId,
    /// Who refused.
    pub layer: Layer,
    /// The kind of memory asked for.
    pub memory: Memory,
    /// The device asked.
    pub device: Option<u8>,
    /// The size asked for, if the call names one.
    pub request_bytes: Option<u64>,
    /// The shape of the array that was asked for.
    pub shape: Option<Shape>,
    /// Whether CUDA refused. If not, a pool did so on its own, under a cap.
    pub cuda_refused: bool,
    /// What the driver said was free on the card.
    pub card_free_bytes: Option<u64>,
    /// What the pool said was left under its cap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cap_left_bytes: Option<u64>,
    /// Every site that held memory.
    pub holdings: Vec<(RecordId, Amount)>,
    /// How many kernels had been launched.
    #[serde(default)]
    pub launches: u64,
    /// How far the program had come.
    #[serde(default)]
    pub steps: Steps,
    /// How many threads were launching kernels concurrently, if several were and the process uses one card.
    pub threads_at_work: Option<u64>,
    /// What NVML said of the card, if it was asked and answered.
    pub usage: Option<Usage>,
    /// The free space in the pool that refused, if it was measured.
    pub holes: Option<Holes>,
    /// When the live blocks were last used, if that was sampled.
    pub uses: Option<Uses>,
    /// The frameworks' allocator settings that the environment had. None if they were not read.
    pub settings: Option<Vec<(String, String)>>,
}

/// A program's steps: its backward passes, its outermost calls of one of PyTorch's modules and JAX's computations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Steps {
    /// How many have begun.
    pub count: u64,
    /// The clock of the first allocation of the latest.
    pub began: u64,
    /// How many were backward passes.
    pub backward_passes: u64,
    /// The clock of the first allocation of the latest of those.
    pub backward_began: u64,
}

impl Steps {
    pub(crate) fn in_header(word_at: impl Fn(usize) -> u64) -> Self {
        let [count, began, backward_passes, backward_began] =
            [header::STEPS, header::STEP_BEGAN, header::BACKWARD_PASSES, header::BACKWARD_BEGAN].map(word_at);
        Self { count, began, backward_passes, backward_began }
    }
}

/// The free space inside a pool's segments, not counting those that belong to a graph.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holes {
    /// The total free space.
    pub free_bytes: u64,
    /// The largest piece.
    pub largest_bytes: u64,
    /// The free space that each site's arrays keep from being returned, the largest first.
    pub pinned_by: Vec<(RecordId, u64)>,
    /// A map of the segments with the most free space, of a bounded number of pieces.
    pub segments: Vec<Segment>,
    /// How many segments the map leaves out.
    pub unmapped_segments: u64,
    /// Their size.
    pub unmapped_bytes: u64,
}

/// One segment of a pool, or several that an array lies across.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Segment {
    /// Its size. The pieces add up to less if the map ends inside it.
    pub bytes: u64,
    /// Sites and their bytes, in the order of addresses. Neighbours of one site are one piece; a hole has no site.
    pub pieces: Vec<(RecordId, u64)>,
}

/// A card, as NVML sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Used by all processes.
    pub used_bytes: u64,
    /// Free.
    pub free_bytes: u64,
    /// Used by this process, if NVML lists it; in many containers it does not.
    pub own_bytes: Option<u64>,
    /// The largest of the other processes that it lists.
    pub others: Vec<Neighbour>,
    /// Used by the other processes that NVML lists but `others` leaves out.
    pub unlisted_bytes: u64,
    /// The GPU shares the host's memory, and NVML gave no figures. What is used and free is the whole machine's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_of_host: bool,
}

/// Another process on a card.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Neighbour {
    /// Its id, as NVML gives it.
    pub pid: u32,
    /// Its name, if it can be seen from here.
    pub name: Option<String>,
    /// What it uses.
    pub bytes: Option<u64>,
}

/// All that is known of one card at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// The device's ordinal.
    pub device: u8,
    /// When, in allocations.
    pub clock: u64,
    /// When, since the recording began.
    pub elapsed_ms: u64,
    /// What NVML said.
    pub usage: Option<Usage>,
    /// Every site that held memory on it.
    pub holdings: Vec<(RecordId, Amount)>,
    /// What the driver took, or gave back, inside each call that allocates nothing for the program.
    pub overheads: Vec<(RecordId, i64)>,
    /// Whether some overhead could not be told from other processes' allocations.
    pub is_estimate: bool,
    /// The unused rest of the pages that plain blocks lie in.
    pub rounding_bytes: u64,
    /// Held by the driver's stream-ordered and graph pools, beyond their live blocks.
    pub driver_cache_bytes: u64,
    /// The part of the holdings that is host memory, lent by `gpuleak fit`.
    pub lent_bytes: u64,
}

/// The host's memory, against the tightest limit on this process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostMemory {
    /// When, since the recording began.
    pub elapsed_ms: u64,
    /// In use under that limit, not counting caches that the kernel can drop.
    pub used_bytes: u64,
    /// The control group's limit, or the machine's memory.
    pub limit_bytes: u64,
}

/// A named moment, and what was held then.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// Counts from 1. Only the first and last few are kept.
    pub number: u64,
    /// The program's name for it.
    pub name: String,
    /// When, in allocations.
    pub clock: u64,
    /// When, since the recording began.
    pub elapsed_ms: u64,
    /// Every site that held memory.
    pub holdings: Vec<(RecordId, Amount)>,
}

/// A stretch in which a queue of operators was never empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backlog {
    /// When it began, in allocations.
    pub since: u64,
    /// When this was noted.
    pub clock: u64,
    /// The most that waited at once.
    pub most_operators: u64,
    /// If the queue has emptied, every site that held memory then.
    pub holdings_after: Option<Vec<(RecordId, Amount)>>,
}

/// One line of the crash record. It borrows, because nothing may be allocated after a crash.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CrashFrame<'a> {
    /// A native frame.
    Native {
        /// The module that holds the code.
        module: Module<'a>,
        /// The address in the module's file.
        offset: u64,
    },
    /// A Python frame.
    Python {
        /// The source file.
        file: Cow<'a, str>,
        /// The function's name.
        function: Cow<'a, str>,
        /// The line, or 0.
        line: u32,
    },
}
