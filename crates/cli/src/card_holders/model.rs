//! What `gpuleak ps` found. Its JSON form is a contract: fields are added, never renamed or removed.

use super::cards::Card;
use gpuleak_report::model::{Holding, PurposeBytes};
use serde::Serialize;

#[derive(Serialize)]
pub struct Survey {
    pub schema: u32,
    pub cards: Vec<CardUse>,
    pub blind_spots: Vec<String>,
    pub next_steps: Vec<String>,
}

#[derive(Serialize)]
pub struct CardUse {
    /// As `nvidia-smi` numbers it.
    pub index: Option<u32>,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub total_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    pub holders: Vec<Holder>,
    #[serde(skip)]
    pub title: String,
}

impl CardUse {
    pub fn new(card: &Card, holders: Vec<Holder>) -> Self {
        Self {
            index: card.index,
            uuid: card.uuid.clone(),
            name: card.name.clone(),
            total_bytes: card.total_bytes,
            used_bytes: card.used_bytes,
            holders,
            title: card.title(),
        }
    }
}

/// The kinds of card holder, in the order shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Forked children that keep a dead parent's memory.
    Orphan,
    /// Its main thread is gone, and others live.
    Zombie,
    Stopped,
    /// NVML lists the memory, but its holder cannot be told.
    Unseen,
    Running,
    /// It has the card open, and none of the memory is its own.
    Open,
}

/// A process, with the forked children that share its hold on the card.
#[derive(Serialize)]
pub struct Holder {
    pub kind: Kind,
    pub pids: Vec<u32>,
    /// The id under which NVML lists the memory.
    pub listed_pid: Option<u32>,
    pub bytes: Option<u64>,
    pub user: Option<String>,
    pub command: Option<Vec<String>>,
    pub explanation: String,
    /// A shell command that frees the memory, given only for a stuck holder.
    pub free_with: Option<String>,
    pub recording: Option<String>,
    /// What its memory is for, by the recording.
    pub by_purpose: Vec<PurposeBytes>,
    /// The lines that hold most, by the recording.
    pub lines: Vec<Holding>,
}
