//! What each stack held at one moment, summed over the processes of a job.

use super::moment::{Holdings, Moment, NoSuchMoment};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, Layer, Memory};
use gpuleak_report::model::{CodeOrigin, Frame, Place, Process, Stack};
use gpuleak_report::symbols::Sources;
use serde::Serialize;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::Sum;
use std::sync::Arc;

/// A kind of block. Blocks of different kinds are never added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Kind {
    /// Whether they are CUDA blocks that a pool took for its own.
    pub segment: bool,
    /// Where they live.
    pub memory: Memory,
    /// Who handed them out.
    pub layer: Layer,
}

/// Live memory.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Held {
    /// Its size.
    pub bytes: u64,
    /// The number of blocks. `None` for a figure from a history, which does not count them.
    pub blocks: Option<u64>,
}

impl From<Amount> for Held {
    fn from(Amount { bytes, blocks }: Amount) -> Self {
        Self { bytes, blocks: Some(blocks) }
    }
}

impl Sum for Held {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Amount::default().into(), |sum: Self, held| Self {
            bytes: sum.bytes.saturating_add(held.bytes),
            blocks: sum.blocks.zip(held.blocks).map(|(sum, blocks)| sum.saturating_add(blocks)),
        })
    }
}

/// Where one side's figures come from.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Side {
    /// The recordings that were summed.
    pub recordings: BTreeSet<String>,
    /// What followed the `@`. Without one, the figures are the latest.
    pub moment: Option<String>,
    /// Whether the figures were read from histories.
    pub approximate: bool,
    /// What could not be seen, in words.
    pub blind_spots: BTreeSet<String>,
}

/// One stack's blocks of one kind.
#[derive(Debug)]
pub(super) struct Row {
    pub kind: Kind,
    /// A hash of the kind, files and functions, which another folder, address or line number does not change.
    pub shape: u64,
    /// A hash of the shape, the positions and the files' whole paths.
    pub identity: u64,
    /// Each frame's line or else its offset, outermost first.
    pub positions: Vec<u64>,
    /// A hash of the text of the user's lines in the stack, if none of their files has changed since the run.
    pub text: Option<u64>,
    pub place: Arc<Place>,
    pub stack: Stack,
    pub devices: BTreeSet<u8>,
    pub held: Held,
    pub held_by: Vec<String>,
}

/// Every stack that ever allocated, even if it holds nothing now, since those help to match lines that moved.
#[derive(Debug, Default)]
pub struct Snapshot {
    side: Side,
    rows: HashMap<u64, Row>,
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn outline(frame: &Arc<Frame>) -> (Option<&str>, Option<&str>) {
    let path = frame.file.as_deref().or(frame.module.as_deref().filter(|_| frame.function.is_none()));
    (path.and_then(|path| path.rsplit('/').next()), frame.function.as_deref())
}

fn position(frame: &Arc<Frame>) -> u64 {
    // Ignore offsets in CUDA's code: a statically linked runtime moves with every build of the program.
    let offset = frame.offset.filter(|_| frame.origin != CodeOrigin::Cuda);
    frame.line.map(u64::from).or(offset).unwrap_or(0)
}

/// Caches the hash of each line of the user's code, as stacks share frames and masking a line's secrets is slow.
struct Texts {
    sources: Sources,
    by_frame: HashMap<*const Frame, Option<u64>>,
}

impl Texts {
    fn of_stack(&mut self, stack: &Stack) -> Option<u64> {
        let Self { sources, by_frame } = self;
        let own = stack.iter().filter(|frame| frame.origin == CodeOrigin::User);
        let lines = own.filter_map(|frame| Some((Arc::as_ptr(frame), frame.path.as_deref()?, frame.line?)));
        let hashes = lines.map(|(frame, path, line)| {
            *by_frame.entry(frame).or_insert_with(|| sources.quote(path, line).map(hash_of))
        });
        hashes.collect::<Option<Vec<_>>>().filter(|hashes| !hashes.is_empty()).map(hash_of)
    }
}

impl Snapshot {
    /// One process at `moment`, or else at its latest.
    pub fn of(recording: &Recording, process: &Process, moment: Option<&Moment>) -> Result<Self, NoSuchMoment> {
        let holdings = Holdings::at(moment, recording, process)?;
        let side = Side {
            recordings: [process.recording.clone()].into(),
            moment: moment.map(|moment| moment.text.clone()),
            approximate: holdings.is_approximate,
            blind_spots: process.blind_spots.iter().cloned().chain(holdings.caveat.map(String::from)).collect(),
        };
        let mut snapshot = Self { side, rows: HashMap::new() };
        let mut texts = Texts { sources: Sources::of(recording, &[]), by_frame: HashMap::new() };
        for site in process.sites.iter().filter(|site| !site.imported) {
            let kind = Kind { segment: site.segment, memory: site.memory, layer: site.layer };
            let shape = hash_of((kind, site.stack.iter().map(outline).collect::<Vec<_>>()));
            let positions: Vec<_> = site.stack.iter().rev().map(position).collect();
            let files: Vec<_> = site.stack.iter().map(|frame| &frame.file).collect();
            snapshot.add(Row {
                kind,
                shape,
                identity: hash_of((shape, &positions, files)),
                positions,
                text: texts.of_stack(&site.stack),
                place: site.place.clone(),
                stack: site.stack.clone(),
                devices: site.device.into_iter().collect(),
                held: holdings.by_site.get(&site.id).copied().unwrap_or(Amount::default().into()),
                held_by: site.held_by.clone(),
            });
        }
        Ok(snapshot)
    }

    /// Adds another process of the same job.
    pub fn merge(&mut self, Self { side, rows }: Self) {
        self.side.recordings.extend(side.recordings);
        self.side.moment = side.moment;
        self.side.approximate |= side.approximate;
        self.side.blind_spots.extend(side.blind_spots);
        rows.into_values().for_each(|row| self.add(row));
    }

    fn add(&mut self, row: Row) {
        match self.rows.entry(row.identity) {
            Entry::Vacant(entry) => _ = entry.insert(row),
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                known.held = [known.held, row.held].into_iter().sum();
                known.devices.extend(row.devices);
                if known.held_by.is_empty() {
                    known.held_by = row.held_by;
                }
            }
        }
    }

    pub(super) fn side(&self) -> Side {
        self.side.clone()
    }

    /// The rows, in the order of their lines.
    pub(super) fn rows(&self) -> Vec<&Row> {
        let mut rows: Vec<_> = self.rows.values().collect();
        rows.sort_by_key(|row| (&row.positions, row.identity));
        rows
    }
}
