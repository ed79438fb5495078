//! What the work needs, and what would fit.

use super::{Makeup, Remedy};
use serde::Serialize;

/// For the device that has least to spare.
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
    /// The most that it may have.
    pub limit_bytes: Option<u64>,
    /// The program's batch.
    pub batch: Option<u64>,
    /// The largest batch that fits.
    pub fits_batch: Option<u64>,
    /// The same as a share of the program's batch. 0 if none fits.
    pub fits_share: Option<f64>,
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
