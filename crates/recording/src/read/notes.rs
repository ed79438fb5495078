//! A recording's notes, sorted by kind.

use super::limits::{self, NOTES_OF_A_KIND, SNAPSHOTS, push};
use crate::Shape;
use crate::notes::{
    Backlog, Card, Cell, Device, FailedFree, Fit, Holders, HostMemory, Mark, ModuleName, Name, Note, OutOfMemory,
    Shapes, Trials, Uses,
};
use crate::shape::MAX_RANK;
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
    /// See [`Note::RefusedSegment`].
    pub refused_segments: Vec<OutOfMemory>,
    /// See [`Note::Retried`].
    pub retried: HashSet<u64>,
    /// See [`Note::Backlog`].
    pub backlogs: Vec<Backlog>,
    /// See [`Note::Card`].
    pub cards: Vec<Card>,
    /// See [`Note::Holders`].
    pub holders: Vec<Holders>,
    /// See [`Note::HoldersAtError`].
    pub holders_at_error: Vec<Holders>,
    /// The latest [`Note::Trials`].
    pub trials: Trials,
    /// The latest [`Note::TrialsAtError`].
    pub trials_at_error: Trials,
    /// The latest [`Note::Warned`].
    pub warned_at_ms: Option<u64>,
    /// See [`Note::Uses`].
    pub uses: Vec<Uses>,
    /// The latest [`Note::Shapes`].
    pub shapes: Shapes,
    /// The latest [`Note::Fit`].
    pub fit: Option<Fit>,
    /// See [`Note::HostMemory`].
    pub host_memory: Vec<HostMemory>,
    /// See [`Note::Mark`].
    pub marks: Vec<Mark>,
    /// The latest [`Note::Cell`] for each file name.
    pub cells: HashMap<String, Cell>,
    /// The [`Note::Cell`] notes that hold one line, by file name and line number.
    pub cell_lines: HashMap<(String, u32), String>,
    /// From [`Note::Names`], by module and address.
    pub names: HashMap<(String, u64), Vec<Name>>,
}

/// Limits the number and length of a walk's paths, since a report repeats them for many sites.
fn bounded(mut walk: Holders) -> Holders {
    walk.sites.iter_mut().for_each(|site| site.holders.truncate(limits::HOLDERS_OF_A_SITE));
    super::v1::add_kinds(&mut walk);
    let holders = walk.sites.iter_mut().flat_map(|site| &mut site.holders);
    let paths = holders.flat_map(|holder| [&mut holder.path, &mut holder.owner]);
    for path in paths.chain(walk.graphs.iter_mut().map(|(path, _)| path)) {
        shorten(path);
    }
    walk
}

fn keep_latest(known: &mut Trials, mut new: Trials) {
    new.trials.truncate(limits::TRIALS);
    for trial in &mut new.trials {
        trial.released.truncate(limits::TRIALS);
        trial.released.iter_mut().chain(&mut trial.still_held_by).for_each(shorten);
    }
    if (new.clock, new.trials.len()) >= (known.clock, known.trials.len()) {
        *known = new;
    }
}

fn shorten(name: &mut String) {
    name.truncate((0..=limits::HOLDER_PATH_BYTES).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0));
}

fn shorten_shape(shape: &mut Shape) {
    shape.shape.truncate(MAX_RANK);
    shape.dtype.iter_mut().for_each(shorten);
}

fn shorten_module(ModuleName { path, class }: &mut ModuleName) {
    [path, class].into_iter().for_each(shorten);
}

impl Notes {
    /// Adds a note. `None` if there are more of its kind than a writer makes.
    pub(super) fn add(&mut self, note: Note) -> Option<()> {
        match note {
            Note::Device(device) => push(&mut self.devices, device, NOTES_OF_A_KIND)?,
            Note::BlindSpot(text) => push(&mut self.blind_spots, text, NOTES_OF_A_KIND)?,
            // A program can have more refused frees than the limit, but they would add nothing.
            Note::FailedFree(free) => _ = push(&mut self.failed_frees, free, NOTES_OF_A_KIND),
            Note::OutOfMemory(event) => push(&mut self.out_of_memory, event, SNAPSHOTS)?,
            Note::RefusedSegment(event) => push(&mut self.refused_segments, event, SNAPSHOTS)?,
            Note::Retried(number) => _ = self.retried.insert(number),
            Note::Backlog(backlog) => push(&mut self.backlogs, backlog, SNAPSHOTS)?,
            Note::Card(card) => push(&mut self.cards, card, NOTES_OF_A_KIND)?,
            Note::Holders(walk) => push(&mut self.holders, bounded(walk), SNAPSHOTS)?,
            Note::HoldersAtError(walk) => push(&mut self.holders_at_error, bounded(walk), SNAPSHOTS)?,
            Note::Trials(trials) => keep_latest(&mut self.trials, trials),
            Note::TrialsAtError(trials) => keep_latest(&mut self.trials_at_error, trials),
            Note::Warned(ms) => self.warned_at_ms = self.warned_at_ms.max(Some(ms)),
            Note::Uses(uses) => push(&mut self.uses, uses, SNAPSHOTS)?,
            Note::Shapes(mut shapes) if shapes.number > self.shapes.number => {
                for site in &mut shapes.sites {
                    site.shape.iter_mut().for_each(shorten_shape);
                    site.module.iter_mut().for_each(shorten_module);
                    site.node.iter_mut().for_each(shorten);
                }
                self.shapes = shapes;
            }
            Note::Fit(mut fit) if self.fit.as_ref().is_none_or(|known| fit.number > known.number) => {
                fit.modules.iter_mut().flatten().for_each(shorten_module);
                fit.rooms.truncate(u8::MAX.into());
                fit.varied =
                    fit.varied.filter(|it| [it.given, it.value].iter().all(|value| (1..1 << 32).contains(value)));
                self.fit = Some(fit);
            }
            Note::HostMemory(sample) => push(&mut self.host_memory, sample, SNAPSHOTS)?,
            Note::Mark(mark) => push(&mut self.marks, mark, SNAPSHOTS)?,
            Note::Cell(Cell { file, text, line: Some(line), .. }) => _ = self.cell_lines.insert((file, line), text),
            Note::Cell(cell) => _ = self.cells.insert(cell.file.clone(), cell),
            Note::Names(all) => self.names.extend(all.into_iter().map(|it| ((it.module, it.offset), it.names))),
            Note::Process(_) | Note::Module(_) | Note::Shapes(_) | Note::Fit(_) => {}
        }
        Some(())
    }
}
