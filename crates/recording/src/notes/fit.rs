//! What `gpuleak fit` asks of a process, and what it did there.

use super::ModuleName;
use crate::RecordId;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The variable that has a [`FitRequest`], as JSON. Only `gpuleak fit` sets it.
pub const FIT_VARIABLE: &str = "GPULEAK_FIT_REQUEST";

/// The command's options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FitRequest {
    /// The process id of `gpuleak fit`. A stopped program ends when that process is gone.
    pub pid: u32,
    /// The rehearsal's own folder, which the process records in.
    pub folder: PathBuf,
    /// Whether the process must be traced, so that its writes go to copies.
    pub is_traced: bool,
    /// How many steps to run.
    pub steps: u32,
    /// Whether to run more than `steps` steps while they are cheap.
    pub goes_on: bool,
    /// Whether the real limit holds: no cap is lifted, and nothing is lent.
    pub keeps_limit: bool,
    /// An earlier run of the same command that ran out of memory.
    pub failure: Option<EarlierFailure>,
    /// The program's batch size.
    pub batch: Option<u64>,
    /// The size of another card that the result should be given for.
    pub card_bytes: Option<u64>,
}

/// Where an earlier run failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EarlierFailure {
    /// How many of the program's [`super::Steps`] had begun.
    pub steps: u64,
    /// How long it had run.
    pub seconds: u64,
    /// The failure came within the time allowed, so this run is not stopped before it gets that far.
    pub is_in_reach: bool,
}

impl FitRequest {
    /// The file in the rehearsal's `folder` that keeps a stopped process waiting for the others.
    pub fn running_file(folder: &Path) -> PathBuf {
        folder.join("running")
    }
}

/// Why the command stopped a process that had not stopped by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    /// Another process had made its steps.
    Peer,
    /// It worked for long without a higher peak, and was in no step.
    Level,
    /// It waited for long, and was in no step.
    Idle,
    /// It did nothing for minutes, in a step or before its first.
    Stuck,
    /// The time ran out.
    Timeout,
}

/// The room that the process has on one device.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Room {
    /// Its ordinal.
    pub device: u8,
    /// How much of the device the process's CUDA blocks could have in all, at the latest sample.
    pub bytes: Option<u64>,
    /// The part of `bytes` that was free.
    pub free_bytes: u64,
    /// The cap on PyTorch's pool that was lifted, as a share of the card.
    pub cap_share: Option<f64>,
    /// The most host memory that was lent at once in place of this device's memory.
    pub most_lent_bytes: u64,
}

/// How a run with one value of a setting ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It made its steps.
    Ran,
    /// It ran out of memory.
    RanOut,
    /// It failed for another reason.
    #[serde(other)]
    Failed,
}

/// One run of a search.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// The setting's value.
    pub value: u64,
    /// How it ended.
    pub outcome: Outcome,
    /// The most that it had in use, if it ran.
    pub peak_bytes: Option<u64>,
}

/// How a site's tensors of one size scale: the site, the size, a share of their bytes, and the power of the setting
/// that this share grows with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Growth(pub RecordId, pub u64, pub f32, pub u8);

/// The search that a run is a part of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Varied {
    /// The setting, as the user named it.
    pub name: String,
    /// The setting as it is typed before a value, such as `--length ` or `LENGTH=`.
    pub prefix: String,
    /// Whether it is the batch.
    pub is_batch: bool,
    /// The user's value.
    pub given: u64,
    /// This run's value.
    pub value: u64,
    /// All runs, in order.
    pub attempts: Vec<Attempt>,
    /// How tensors scale with the setting, learnt from this run's trace and another's.
    pub growth: Vec<Growth>,
    /// The search goes on, so only the next value is wanted of this run.
    pub is_open: bool,
}

/// The state of a run under `gpuleak fit`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fit {
    /// Counts these notes, so that a reader can pick the latest.
    pub number: u64,
    /// What was asked.
    pub request: FitRequest,
    /// Whole steps so far.
    pub steps: u32,
    /// The program has been stopped between two steps.
    pub is_stopped: bool,
    /// Why the command stopped the process. Set only in the copy of the recording that the command keeps.
    pub halt: Option<Halt>,
    /// The search that this run is a part of. Set only in the command's copy, like `halt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub varied: Option<Varied>,
    /// Instead of `varied`: a setting of which no value ran, with those runs. This run then has the user's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_vain: Option<(String, Vec<Attempt>)>,
    /// A model has been called, or a backward pass has begun.
    pub has_begun: bool,
    /// For how long no thread has been in a step. `None` where steps cannot be seen.
    pub seconds_between_steps: Option<u32>,
    /// It was stopped while an optimizer had yet to make its first step.
    pub awaited_optimizer: bool,
    /// When the first optimizer's step ended.
    pub first_step_unix_ms: Option<u64>,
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
