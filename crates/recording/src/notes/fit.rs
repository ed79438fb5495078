//! What `gpuleak fit` asks of a process, and what it did there.

use super::ModuleName;
use serde::{Deserialize, Serialize};

/// The variable that has a [`FitRequest`], as JSON. Only `gpuleak fit` sets it.
pub const FIT_VARIABLE: &str = "GPULEAK_FIT_REQUEST";

/// The command's options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FitRequest {
    /// The command's process id. A stopped program ends when that is gone.
    pub pid: u32,
    /// When it began. With the id, that tells its recordings from all others.
    pub began_unix_ms: u64,
    /// How many steps to run.
    pub steps: u32,
    /// The batch that the program has.
    pub batch: Option<u64>,
    /// The size of another card to answer for.
    pub card_bytes: Option<u64>,
}

/// One device.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Room {
    /// Its ordinal.
    pub device: u8,
    /// What all of the process's CUDA blocks could have of it, at the latest look.
    pub bytes: Option<u64>,
    /// The part of that which was free.
    pub free_bytes: u64,
    /// The cap on PyTorch's pool that was lifted, as a share of the card.
    pub cap_share: Option<f64>,
    /// The most host memory that stood in for it at once.
    pub most_lent_bytes: u64,
}

/// The state of a run under `gpuleak fit`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fit {
    /// Counts these notes.
    pub number: u64,
    /// What was asked.
    pub request: FitRequest,
    /// Whole steps so far.
    pub steps: u32,
    /// The program has been stopped between two steps.
    pub is_stopped: bool,
    /// The host once had too little to lend.
    pub was_short: bool,
    /// A model was called with gradients turned on.
    pub had_grad_on: bool,
    /// The trace lacks its end.
    pub is_cut: bool,
    /// For each device.
    pub rooms: Vec<Room>,
    /// The modules of the trace, by their numbers less one.
    pub modules: Vec<Option<ModuleName>>,
    /// PyTorch's allocator settings.
    pub settings: Vec<(String, String)>,
}
