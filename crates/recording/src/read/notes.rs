//! A recording's notes, sorted by kind.

use crate::notes::{Backlog, Card, Cell, Device, FailedFree, Holders, HostMemory, Mark, Note, OutOfMemory};
use std::collections::{HashMap, HashSet};

/// Each list is in the file's order, which for notes that reuse their room is not the order in time.
#[derive(Debug, Default)]
pub struct Notes {
    /// See [`Note::Device`].
    pub devices: Vec<Device>,
    /// See [`Note::BlindSpot`].
    pub blind_spots: Vec<String>,
    /// See [`Note::FailedFree`].
    pub failed_frees: Vec<FailedFree>,
    /// See [`Note::OutOfMemory`].
    pub out_of_memory: Vec<OutOfMemory>,
    /// See [`Note::Retried`].
    pub retried: HashSet<u64>,
    /// See [`Note::Backlog`].
    pub backlogs: Vec<Backlog>,
    /// See [`Note::Card`].
    pub cards: Vec<Card>,
    /// See [`Note::Holders`].
    pub holders: Vec<Holders>,
    /// See [`Note::HostMemory`].
    pub host_memory: Vec<HostMemory>,
    /// See [`Note::Mark`].
    pub marks: Vec<Mark>,
    /// The latest [`Note::Cell`] for each file name.
    pub cells: HashMap<String, Cell>,
}

impl Notes {
    pub(super) fn add(&mut self, note: Note) {
        match note {
            Note::Device(device) => self.devices.push(device),
            Note::BlindSpot(text) => self.blind_spots.push(text),
            Note::FailedFree(free) => self.failed_frees.push(free),
            Note::OutOfMemory(event) => self.out_of_memory.push(event),
            Note::Retried(number) => _ = self.retried.insert(number),
            Note::Backlog(backlog) => self.backlogs.push(backlog),
            Note::Card(card) => self.cards.push(card),
            Note::Holders(walk) => self.holders.push(walk),
            Note::HostMemory(sample) => self.host_memory.push(sample),
            Note::Mark(mark) => self.marks.push(mark),
            Note::Cell(cell) => _ = self.cells.insert(cell.file.clone(), cell),
            Note::Process(_) | Note::Module(_) => {}
        }
    }
}
