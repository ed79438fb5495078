//! What releasing something freed, in a sealed copy of the process.

use crate::{Amount, RecordId};
use serde::{Deserialize, Serialize};

/// The trials of one copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trials {
    /// When the copy was made, in allocations.
    pub clock: u64,
    /// The trials that finished. Each began from the same state.
    pub trials: Vec<Trial>,
}

/// A call that empties one of Python's or a framework's own stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purge {
    /// `gc.collect()`.
    Garbage,
    /// `torch.clear_autocast_cache()`.
    AutocastCache,
    /// `jax.clear_caches()`.
    JitCache,
    /// Clearing CuPy's cache of FFT plans.
    FftPlans,
    /// `torch.compiler.reset()`.
    CompiledGraphs,
    /// One from a later release.
    #[serde(other)]
    Unknown,
}

/// One experiment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// The paths that were released. The first is the one on trial; each later one still held its arrays.
    pub released: Vec<String>,
    /// The purge that was called after the releases, if any.
    pub purge: Option<Purge>,
    /// What the first path held.
    pub held: Amount,
    /// How much of `held` was still live at the end of the trial.
    pub left: Amount,
    /// The path that held most of `left`, if the program cannot release it because a library is still using it.
    pub still_held_by: Option<String>,
    /// What each site got back, the largest first.
    pub freed: Vec<(RecordId, Amount)>,
    /// When any freed block was last used. None if none was seen in use, or some uses are hidden.
    pub last_use_clock: Option<u64>,
}

impl Trial {
    /// All that the frameworks got back.
    pub fn frees(&self) -> Amount {
        self.freed.iter().map(|&(_, amount)| amount).sum()
    }
}
