//! The report as data. Its JSON form is a contract: fields are added, never renamed or removed.
//!
//! Sizes are bytes, stacks are innermost first, and an unknown figure is `null`, never 0.

mod blame;
mod device;
mod ending;
mod fit;
mod job;
mod makeup;
mod older;
mod problem;
mod remedy;
mod stack;

pub use blame::{blamed, is_users_cuda_call};
pub use device::{Breakdown, CardRow, Device, Holding, RowKind, Site};
pub use ending::{Ending, HostMemory, How};
pub use fit::{Fit, Phase, PhaseKind};
pub use job::{FoldedFinding, Job, OddRank, SharedCard, StrayContext};
pub use makeup::{ArrayShape, MakerBytes, MakerKind, Makeup, ShapeBytes};
pub use older::{OlderMemory, OlderOwner};
pub use problem::{FailedFree, Finding, HolderBytes, Observation, ObservationKind, OutOfMemory, Purpose, PurposeBytes};
pub use remedy::{Remedy, RemedyKind};
pub use stack::{CodeOrigin, Frame, Place, Routine, Stack, Tags};

use gpuleak_recording::{Amount, RecordId};
use serde::Serialize;

/// A report on any number of processes.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The version of this structure.
    pub schema: u32,
    /// The worst process's verdict.
    pub verdict: Verdict,
    /// What several processes show together. None for a single one.
    pub job: Option<Job>,
    /// Worst first.
    pub processes: Vec<Process>,
}

impl Report {
    /// Cuts stacks down to the blamed frame, except for about the largest 5,000 sites. Sites that hold nothing share a
    /// budget of 30,000 frames. With 100,000 sites, the JSON would otherwise be near a gigabyte.
    pub fn cut_small_stacks(&mut self) {
        let [whole_each, idle_frames_each] = [5000, 30_000].map(|all| all / self.processes.len().max(1) + 1);
        let small_sites = self.processes.iter_mut().flat_map(|process| {
            let mut idle_frames = 0;
            process.sites.iter_mut().enumerate().filter(move |(index, site)| {
                let is_idle = site.live_bytes == 0 && site.bytes_at_peak == 0;
                idle_frames += if is_idle { site.stack.len() } else { 0 };
                *index >= whole_each || is_idle && idle_frames > idle_frames_each
            })
        });
        for (_, site) in small_sites {
            let blamed = blamed(&site.stack).map(|index| site.stack[index].clone());
            (site.stack_is_cut, site.stack) = (site.stack.len() > 1, blamed.into_iter().collect());
        }
    }
}

/// The outcome of a diagnosis. The variants are ordered worst first, and the first that applies wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// One request was above the card's total or a pool's cap.
    OomTooBigRequest,
    /// It ran out because a site kept growing.
    OomLeak,
    /// It would fit but for memory that is no longer used: an idle variable, an old traceback or uncollected cycles.
    OomRetained,
    /// It would fit but for other processes.
    OomNeighbour,
    /// A pool sits on mostly unused memory, and the request came from outside it, or was for another stream or private pool.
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
    /// As the JSON spells it.
    pub fn name(self) -> String {
        json_name(self)
    }

    /// Whether the program ran out of memory and did not recover.
    pub fn is_out_of_memory(self) -> bool {
        !matches!(self, Self::Leak | Self::Unfreed | Self::Unknown | Self::Healthy)
    }
}

/// How much history a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// The run is long enough, and the cause was measured or tried.
    High,
    /// A very short run, few rounds of growth, missing evidence, an estimated cause, or wanted growth that goes on.
    Low,
}

/// A moment that the program named.
#[derive(Debug, Serialize)]
pub struct Mark {
    /// Counts from 1.
    pub number: u64,
    /// Its name.
    pub name: String,
    /// Seconds since the first use of CUDA.
    pub seconds: f64,
    /// How many allocations had been made.
    pub allocations: u64,
    /// What each site held, by [`Site::id`].
    #[serde(skip)]
    pub holdings: Vec<(RecordId, Amount)>,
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
    /// When it started.
    pub started_unix_ms: u64,
    /// When it first used CUDA, which `seconds` are counted from.
    pub began_unix_ms: u64,
    /// How it ended.
    pub end: Ending,
    /// The worst thing found.
    pub verdict: Verdict,
    /// How sure that is.
    pub confidence: Confidence,
    /// Most important first.
    pub findings: Vec<Finding>,
    /// Growth that is not a leak, the largest first.
    pub observations: Vec<Observation>,
    /// When it was last warned of a leak while it ran, in seconds since its first use of CUDA.
    pub warned_at_seconds: Option<f64>,
    /// The GPUs it used.
    pub devices: Vec<Device>,
    /// Its memory from before gpuleak attached, if it had used CUDA by then.
    pub before_attaching: Option<OlderMemory>,
    /// What the work needs, and what would fit.
    pub fit: Fit,
    /// How many allocations it made, in all layers.
    pub allocations: u64,
    /// How many requests failed for lack of memory.
    pub out_of_memory_count: u64,
    /// The first and last few of the failed requests.
    pub out_of_memory: Vec<OutOfMemory>,
    /// The first and last few marks.
    pub marks: Vec<Mark>,
    /// Frees that CUDA refused.
    pub failed_frees: Vec<FailedFree>,
    /// Every site that allocated, the largest holder first.
    pub sites: Vec<Site>,
    /// How many of the smallest sites a report on a large job leaves out.
    pub omitted_sites: usize,
    /// What could not be seen in this run.
    pub blind_spots: Vec<String>,
}

impl Process {
    /// Whether there is anything to tell the user: a verdict other than healthy, a crash or a failed free.
    pub fn has_problem(&self) -> bool {
        self.verdict != Verdict::Healthy || self.end.is_crash() || !self.failed_frees.is_empty()
    }

    /// Whether it has a leak that is certain, and that threatens the run.
    pub fn deserves_leak_warning(&self) -> bool {
        (self.verdict, self.confidence) == (Verdict::Leak, Confidence::High)
            && self.findings.iter().any(|it| it.is_urgent)
    }

    /// `rank 3`, or else `process 4121`.
    pub fn title(&self) -> String {
        self.rank.map_or_else(|| format!("process {}", self.pid), |rank| format!("rank {rank}"))
    }

    /// The most that it had in use on one card.
    pub fn peak_bytes(&self) -> u64 {
        self.devices.iter().map(|device| device.peak_bytes).max().unwrap_or(0)
    }

    /// Drops all but the largest `limit` of each long list, so that a thousand processes fit in memory.
    pub fn shorten(&mut self, limit: usize) {
        fn keep<T>(list: &mut Vec<T>, limit: usize) {
            list.truncate(limit);
            list.shrink_to_fit();
        }
        self.omitted_sites += self.sites.len().saturating_sub(limit);
        keep(&mut self.sites, limit);
        if self.findings.len() > limit {
            self.blind_spots
                .push(format!("Only the first {limit} findings are listed; a report on this recording alone has all."));
            keep(&mut self.findings, limit);
        }
        self.out_of_memory.iter_mut().for_each(|error| keep(&mut error.holdings, limit));
        self.marks.iter_mut().for_each(|mark| keep(&mut mark.holdings, 0));
    }
}

/// An enum's value as the JSON spells it.
pub fn json_name(value: impl serde::Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default().replace('"', "")
}
