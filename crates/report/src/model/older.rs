//! Memory from before gpuleak attached.

use super::ArrayShape;
use gpuleak_recording::Amount;
use gpuleak_recording::notes::HolderKind;
use serde::Serialize;

/// The memory from before attaching, as far as the frameworks listed it.
#[derive(Debug, Serialize)]
pub struct OlderMemory {
    /// What is still in use.
    #[serde(flatten)]
    pub amount: Amount,
    /// What was in use at the latest walk. None if no walk found any older memory.
    pub searched_bytes: Option<u64>,
    /// The owners that the latest walk found, the largest first.
    pub owners: Vec<OlderOwner>,
}

/// A variable or container that holds some of the older memory.
#[derive(Debug, Serialize)]
pub struct OlderOwner {
    /// What the program would release.
    pub owner: String,
    /// The main paths through it.
    pub held_by: Vec<String>,
    /// What it has.
    #[serde(flatten)]
    pub amount: Amount,
    /// Its largest array.
    pub largest: ArrayShape,
    /// What releasing it freed in the latest trials, with any newer memory. None if it was not tried, or stayed in use.
    pub frees_bytes: Option<u64>,
    /// The other paths that had to be released too, to free `frees_bytes`.
    pub released_with: Vec<String>,
    /// The kind of its main path.
    #[serde(skip)]
    pub holder_kind: HolderKind,
}
