//! Where memory is: devices, their breakdowns, and sites.

use super::{ArrayShape, Makeup, Place, Purpose, PurposeBytes, Stack};
use gpuleak_recording::{Layer, Memory, RecordId};
use serde::Serialize;
use std::sync::Arc;

/// Where a card's memory went.
#[derive(Debug, Serialize)]
pub struct Breakdown {
    /// The parts, which add up to the card's total if NVML gives its figures.
    pub rows: Vec<CardRow>,
    /// This process's use, as NVML and `nvidia-smi` give it.
    pub process_bytes: Option<u64>,
    /// Why some figures are estimates or missing.
    pub caveat: Option<&'static str>,
    /// If the program allocated after this was measured: when it was, in seconds since the first use of CUDA.
    pub earlier_at_seconds: Option<f64>,
    /// The part of the rows taken while an inference engine captured CUDA graphs, which its log gives as their size.
    pub graph_capture_bytes: u64,
}

/// What takes a part of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RowKind {
    /// A framework's live arrays.
    Arrays,
    /// CUDA blocks that no pool or vendor library took.
    Blocks,
    /// The unused part of a framework's pool, or of the driver's.
    Cache,
    /// A vendor library's own blocks.
    Library,
    /// The CUDA context.
    Context,
    /// Loaded kernels and modules.
    Kernels,
    /// Streams.
    Streams,
    /// Executable graphs.
    Graphs,
    /// What `cuCtxSetLimit` reserved for stacks and the heap.
    Limits,
    /// The unused rest of the pages that blocks lie in.
    Rounding,
    /// Negative: the part of the other rows that is host memory, lent by `gpuleak fit`.
    Lent,
    /// The part of the process's use that no other row accounts for.
    Unexplained,
    /// Other processes.
    Others,
    /// What the driver keeps under no process.
    Driver,
    /// Free memory.
    Free,
}

/// One part of a card.
#[derive(Debug, Serialize)]
pub struct CardRow {
    /// What takes this part.
    pub kind: RowKind,
    /// The row's label.
    pub name: String,
    /// Negative where the driver gave back more than it was seen to take.
    pub bytes: i64,
    /// The lines that caused most of it.
    pub lines: Vec<Holding>,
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
    /// The most that a framework's pool may take of it, if the program has set a cap.
    pub cap_bytes: Option<u64>,
    /// Device memory requested through CUDA calls and still live.
    pub cuda_bytes: u64,
    /// In use now: arrays, and CUDA blocks that are not segments.
    pub in_use_bytes: u64,
    /// How many arrays and non-segment blocks the process ever allocated on this device.
    pub allocations: u64,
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
    /// Live arrays whose pool has unmapped their memory. They are off the card, and in none of its other figures.
    pub asleep_bytes: u64,
    /// Where the card's memory went.
    pub card: Breakdown,
    /// The process's use of the card that no row accounts for.
    pub unexplained_bytes: Option<i64>,
    /// What is in use now, by what it is for, the largest first.
    pub by_purpose: Vec<PurposeBytes>,
    /// The lines that held most at the peak.
    pub at_peak: Vec<Holding>,
    /// What was in use at the peak.
    pub peak_makeup: Makeup,
}

impl Device {
    /// How many more bytes the process's arrays and blocks could take on this device.
    pub fn left_bytes(&self) -> Option<u64> {
        let bytes_of =
            |kind| self.card.rows.iter().filter(move |row| row.kind == kind).map(|row| row.bytes.max(0) as u64);
        let free = bytes_of(RowKind::Free).next().or(self.total_bytes.map(|all| all.saturating_sub(self.cuda_bytes)));
        let under_cap = self.cap_bytes.map(|cap| cap.saturating_sub(self.pool_live_bytes));
        free.map(|free| bytes_of(RowKind::Cache).fold(free, u64::saturating_add)).into_iter().chain(under_cap).min()
    }

    /// The pool's cap, if the program would reach that before it filled the card.
    pub fn binding_cap_bytes(&self) -> Option<u64> {
        self.cap_bytes.filter(|&cap| Some(self.limit_under(cap)) == self.limit_bytes())
    }

    /// A pool's cap, and what was outside the pool at the peak, which the cap does not count.
    pub fn limit_under(&self, cap_bytes: u64) -> u64 {
        cap_bytes.saturating_add(self.peak_bytes.saturating_sub(self.pool_peak_bytes))
    }

    /// The most that the program may have: its room, or less under a cap.
    pub fn limit_bytes(&self) -> Option<u64> {
        self.room_bytes().into_iter().chain(self.cap_bytes.map(|cap| self.limit_under(cap))).min()
    }

    /// What the program's arrays and blocks could have had: the card, less the context and other processes.
    pub fn room_bytes(&self) -> Option<u64> {
        use RowKind::{Arrays, Blocks, Cache, Free, Lent, Library};
        let rows =
            self.card.rows.iter().filter(|row| matches!(row.kind, Arrays | Blocks | Cache | Library | Lent | Free));
        let bytes = rows.clone().map(|row| row.bytes).fold(0, i64::saturating_add).max(0) as u64;
        if rows.into_iter().any(|row| row.kind == Free) { Some(bytes) } else { self.total_bytes }
    }
}

/// A distinct stack, per layer, kind of memory and device.
#[derive(Debug, Serialize)]
pub struct Site {
    /// Identifies the site within its process, and is the same in every report on that process.
    pub id: RecordId,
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
    /// The shape of the site's largest array.
    #[serde(flatten)]
    pub shape: ArrayShape,
    /// The module that makes them, with `*` for what differs between several.
    pub module: Option<String>,
    /// Whether the later half of all kernels left its live blocks alone.
    pub idle: Option<bool>,
    /// The CUDA call.
    pub call: Option<String>,
    /// Held at the end of the program's work.
    pub live_bytes: u64,
    /// The number of blocks in `live_bytes`.
    pub live_blocks: u64,
    /// The part of `live_bytes` whose pool has unmapped its memory.
    pub asleep_bytes: u64,
    /// Held when the device's memory of this kind peaked.
    pub bytes_at_peak: u64,
    /// Blocks ever allocated.
    pub allocations: u64,
    /// Their total size.
    pub allocated_bytes: u64,
    /// The Python names that keep the live blocks alive.
    pub held_by: Vec<String>,
    /// The kind of the first holder in `held_by`.
    #[serde(skip)]
    pub holder_kind: gpuleak_recording::notes::HolderKind,
    /// Where they were allocated.
    pub stack: Stack,
    /// Whether `stack` is cut down to the blamed frame, as for the smallest of very many sites.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stack_is_cut: bool,
    /// The line that this is blamed on.
    #[serde(skip)]
    pub place: Arc<Place>,
}
