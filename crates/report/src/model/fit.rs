//! What the work needs, and what would fit.

use super::{Makeup, Place, Remedy};
use gpuleak_recording::notes::Attempt;
use serde::Serialize;

/// The kinds of phase that a run is divided into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PhaseKind {
    /// All before the first call of a model.
    SetUp,
    /// Steps with a backward pass.
    Training,
    /// Calls of a model between or after training steps.
    Evaluation,
    /// Calls of a model, in a program that does not train.
    Inference,
}

/// All the stretches of a run that are of one kind of phase.
#[derive(Clone, Debug, Serialize)]
pub struct Phase {
    /// Which kind.
    pub kind: PhaseKind,
    /// The most that was in use during this phase.
    pub peak_bytes: u64,
    /// The training step in which the peak came, if it is a late step and well above the first few.
    pub step: Option<u32>,
    /// The user's line that was running at the peak.
    pub place: Option<Place>,
}

/// What the work needs and what would fit, on the device that has least to spare.
#[derive(Debug, Default, Serialize)]
pub struct Fit {
    /// Whether `gpuleak fit` made this run.
    pub measured: bool,
    /// The device's ordinal.
    pub device: Option<u8>,
    /// Whether the work fits as it is.
    pub fits: Option<bool>,
    /// The most that the work has in use at once.
    pub needs_bytes: Option<u64>,
    /// The most memory that the work may have.
    pub limit_bytes: Option<u64>,
    /// The program's batch.
    pub batch: Option<u64>,
    /// The largest batch that fits.
    pub fits_batch: Option<u64>,
    /// The largest batch that fits, as a share of the program's batch. 0 if none fits.
    pub fits_share: Option<f64>,
    /// The setting that was varied.
    pub varied: Option<String>,
    /// The text typed before the setting's value, and the user's value.
    #[serde(skip)]
    pub setting: Option<(String, u64)>,
    /// Its largest value that fits.
    pub fits_value: Option<u64>,
    /// Whether that value ran under the real limit.
    pub tried: Option<bool>,
    /// How many times the program was run.
    pub runs: Option<u32>,
    /// The runs of a search, in order.
    pub attempts: Vec<Attempt>,
    /// The largest value that should fit, predicted from all of `attempts`.
    #[serde(skip)]
    pub predicted_value: Option<u64>,
    /// The phases that were seen.
    pub phases: Vec<Phase>,
    /// Whether the program was stopped before its end.
    pub is_stopped: bool,
    /// How many whole steps were seen.
    pub steps: u32,
    /// The most host memory that stood in for the card's.
    pub lent_bytes: u64,
    /// What is in use at a step's peak.
    pub makeup: Option<Makeup>,
    /// The ways to make it fit, with those that are enough first.
    pub remedies: Vec<Remedy>,
    /// What a step would need at some shares of the batch, the smallest first.
    #[serde(skip)]
    pub needs_by_share: Vec<(f64, u64)>,
    /// What the answer rests on, or why there is none.
    pub caveats: Vec<String>,
}

impl Fit {
    /// For ordering devices or ranks of one job: the smaller, the less it has to spare.
    pub fn headroom(&self) -> f64 {
        self.predicted_value.map(|value| value as f64).or(self.fits_share).unwrap_or(f64::MAX)
    }

    /// The phase that needs most.
    pub fn highest_phase(&self) -> Option<&Phase> {
        self.phases.iter().max_by_key(|phase| phase.peak_bytes)
    }
}
