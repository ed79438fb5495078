//! Reading a recording. Any file is safe to read: damage costs what it touches and is reported.

mod error;
mod events;
mod file;
mod limits;
mod notes;
mod parse;
mod settle;
mod site;
mod v1;

pub use error::Error;
pub use events::{Recent, Unlisted};
pub use file::open_regular;
pub use notes::Notes;
pub use site::{Account, Site};

use crate::clock::{Grid, MAX_CLOCK, tick_of};
use crate::history::{self, History, PackedRange, Range};
use crate::layout::{self, End, Gap, RecordId, WORD_BYTES, Words, header, kind, python_frame, series, text};
use crate::notes::{CrashFrame, Halt, Module, Note, Process, Steps};
use crate::trace::{self, Event};
use crate::write::NativeFrame;
use gpuleak_linux::host;
use gpuleak_linux::wait::wait_while;
use site::Series;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

/// Enough for the header and the process note.
const HEAD_WORDS: usize = 8192;
/// On Linux 6.18, the lock of a process with many threads can outlast the process.
const LINGERING_LOCK_MS: u32 = 300;

/// One recording, as it was at one moment.
#[derive(Debug)]
pub struct Recording {
    /// Who was recorded.
    pub process: Process,
    /// How it ended, if it could say so.
    pub end: Option<End>,
    /// Whether its process is still running on this machine.
    pub has_writer: bool,
    /// The user whose process wrote this very file. None for one that was copied or sent, which anyone could have made.
    pub maker: Option<u32>,
    /// The buckets of every history.
    pub grid: Grid,
    /// Every site, in the order of first use.
    pub sites: Vec<Site>,
    /// The peaks.
    pub accounts: Vec<Account>,
    /// The modules that native frames refer to.
    pub modules: HashMap<RecordId, Module<'static>>,
    /// All other notes.
    pub notes: Notes,
    /// The crashing thread's Python frames and native frames, each innermost first.
    pub crash: Vec<CrashFrame<'static>>,
    /// What could not be read, if anything.
    pub damage: Option<String>,
    /// Whether it has sites of a kind that only a later release knows. They are left out.
    pub is_from_later_release: bool,
    words: Vec<u64>,
}

/// A line of Python.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PythonFrame {
    /// As the interpreter names it, which may be relative.
    pub file: String,
    /// The function's name.
    pub function: String,
    /// The line, or 0 where the instruction has none.
    pub line: u32,
}

fn bytes_of(words: &[u64], length_bytes: u64) -> Option<Vec<u8>> {
    let words = words.get(..(length_bytes as usize).div_ceil(WORD_BYTES))?;
    let mut bytes = words.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().into_flattened();
    bytes.truncate(length_bytes as usize);
    Some(bytes)
}

fn text_of(record: &[u64], max_bytes: u64) -> Option<Vec<u8>> {
    bytes_of(record.get(text::DATA..)?, record[text::LENGTH_BYTES].min(max_bytes))
}

/// The kind and words of the record at `offset`.
fn record_at(words: &[u64], offset: usize) -> Option<(u32, &[u64])> {
    let head = *words.get(offset).filter(|_| offset >= header::WORDS)?;
    let record = words[offset..].get(..(head >> 32) as usize)?;
    (!record.is_empty()).then_some((head as u32, record))
}

fn record_of_kind(words: &[u64], id: RecordId, wanted_kind: u32) -> Option<&[u64]> {
    record_at(words, id.0 as usize).filter(|&(kind, _)| kind == wanted_kind).map(|(_, record)| record)
}

/// The offset, kind and words of each record, as far as they can be told apart.
fn records(words: &[u64]) -> impl Iterator<Item = (usize, u32, &[u64])> {
    let at = |offset| record_at(words, offset).map(|(kind, record)| (offset, kind, record));
    std::iter::successors(at(header::WORDS), move |&(offset, _, record)| at(offset + record.len()))
}

/// The start of a recording, which says whose it is.
#[derive(Clone, Debug, Default)]
pub struct Head {
    /// The process.
    pub process: Process,
    /// Its last sign of life.
    pub last_seen_unix_ms: u64,
}

/// Whether a process on this machine is writing the recording at `path`.
pub fn is_being_written(path: &Path) -> bool {
    open_regular(path).is_ok_and(|file| file::has_writer(&file))
}

/// Reads only the head of a recording, which is quick whatever its size.
pub fn head_of(path: &Path) -> Result<Head, Error> {
    let recording = parse::parse(file::read_file(&open_regular(path)?, HEAD_WORDS)?);
    Ok(Head { last_seen_unix_ms: recording.last_seen_unix_ms(), process: recording.process })
}

/// Like [`head_of`], but gives only the process.
pub fn process_of(path: &Path) -> Result<Process, Error> {
    Ok(head_of(path)?.process)
}

impl Recording {
    /// Reads the file at `path`. For a published copy whose original is on this machine, it reads the original.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let found = Self::open_exactly(path)?;
        let (original, id) = (PathBuf::from(&found.process.original), found.process.id);
        let is_near = found.is_copy() && found.process.boot_id == host::boot_id();
        if !(is_near && process_of(&original).is_ok_and(|process| process.id == id)) {
            return Ok(found);
        }
        // Holding the copy while the original is read could take twice the memory.
        drop(found);
        Self::open_exactly(&original).or_else(|_| Self::open_exactly(path))
    }

    fn open_exactly(path: &Path) -> Result<Self, Error> {
        let file = open_regular(path)?;
        // The writer may also be in another pid namespace, so only the lock can say that it is gone.
        if file::has_writer(&file) && process_of(path).is_ok_and(|process| host::lacks_process(process.pid)) {
            wait_while(LINGERING_LOCK_MS, || file::has_writer(&file));
        }
        // Check the lock before reading, so that a process that ends during the read is not taken for a killed one.
        let has_writer = file::has_writer(&file);
        let (mut words, metadata) = (file::read_file(&file, usize::MAX)?, file.metadata()?);
        if has_writer {
            settle::settle(&file, &mut words);
        }
        let is_in_place = header::INODE_IDENTITY.map(|index| words[index]) == host::inode_identity(&metadata);
        Ok(Self { has_writer, maker: is_in_place.then_some(metadata.uid()), ..parse::parse(words) })
    }

    /// Writes the recording as it was read, marked as a copy. If this user made it, the copy keeps its `maker`.
    pub fn write_copy(&self, out: &mut BufWriter<&File>) -> io::Result<()> {
        let (mut head, records) = (self.words[..header::WORDS].to_vec(), &self.words[header::WORDS..]);
        head[header::IS_COPY] = 1;
        if self.maker == Some(host::user_id()) {
            let inode_identity = host::inode_identity(&out.get_ref().metadata()?);
            header::INODE_IDENTITY.into_iter().zip(inode_identity).for_each(|(index, word)| head[index] = word);
        }
        head.iter().chain(records).try_for_each(|word| out.write_all(&word.to_le_bytes()))
    }

    /// The bytes of a copy to give to someone else, with `notes` added. It has no cell's source except what `notes`
    /// bring, and no secret that an old writer stored.
    pub fn copy_with(&self, notes: impl Iterator<Item = Note>) -> Vec<u8> {
        let mut words = self.words.clone();
        let starting = |start: &'static [u8; 8]| {
            let fits = |record: &[u64]| record.get(layout::note::DATA) == Some(&u64::from_le_bytes(*start));
            records(&self.words).filter(move |&(_, kind, record)| kind == kind::NOTE && fits(record))
        };
        starting(br#"{"cell":"#).for_each(|(offset, _, old)| words[offset + 1..][..old.len() - 1].fill(0));
        if let Some((offset, _, old)) = starting(br#"{"proces"#).next() {
            // The note stays first if it fits, since listings read only the head of a file.
            let new = layout::note::record(&Note::Process(self.process.clone()));
            words[offset + 1..][..old.len() - 1].fill(0);
            match new.len() <= old.len() {
                true => words[offset + 1..][..new.len() - 1].copy_from_slice(&new[1..]),
                false => words.extend(new),
            }
        }
        words.extend(notes.flat_map(|note| layout::note::record(&note)));
        (words[header::IS_COPY], words[header::COMMITTED]) = (1, words.len() as u64);
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// The recording of a running process, marked as ended by the `signal` with which `gpuleak fit` stops it.
    pub fn halted(mut self, halt: Halt, signal: u8) -> Self {
        (self.has_writer, self.end) = (false, Some(End::Signal(signal)));
        self.words[header::END] = self.end.map_or(0, End::pack);
        self.change_fit(|state| state.halt = Some(halt).filter(|_| !state.is_stopped));
        self
    }

    /// Adds what only the command knows to the state of a run under `gpuleak fit`.
    pub fn change_fit(&mut self, change: impl FnOnce(&mut crate::notes::Fit)) {
        let Some(state) = &mut self.notes.fit else { return };
        change(state);
        state.number += 1;
        self.words.extend(layout::note::record(&Note::Fit(state.clone())));
        self.words[header::COMMITTED] = self.words.len() as u64;
    }

    /// Whether this is a published copy, which its process may have outlived.
    pub fn is_copy(&self) -> bool {
        self.words[header::IS_COPY] != 0
    }

    /// The process's last sign of life.
    pub fn last_seen_unix_ms(&self) -> u64 {
        self.words[header::LAST_SEEN_UNIX_MS]
    }

    /// Reads a recording that has no writer.
    pub fn read(source: impl Read) -> Result<Self, Error> {
        Ok(parse::parse(file::read_words(source, usize::MAX)?))
    }

    fn record(&self, id: RecordId, wanted_kind: u32) -> Option<&[u64]> {
        record_of_kind(&self.words, id, wanted_kind)
    }

    /// Whether the recording lacks what `gap` says.
    pub fn has_gap(&self, gap: Gap) -> bool {
        self.words[header::GAPS] & gap as u64 != 0
    }

    /// Whether a part of the run is missing. The verdict does not tell, since a finding outranks `unknown`.
    pub fn is_incomplete(&self) -> bool {
        let saw_nothing = self.grid.clock() == 0 && !self.notes.blind_spots.is_empty();
        self.damage.is_some()
            || self.is_from_later_release
            || saw_nothing
            || [Gap::StoppedEarly, Gap::FileLost, Gap::ErrorLost, Gap::UnlistedPool]
                .into_iter()
                .any(|gap| self.has_gap(gap))
    }

    /// Roughly how many kernels and graphs were launched.
    pub fn launches(&self) -> u64 {
        self.words[header::LAUNCHES]
    }

    /// How far the program came. Where steps were not counted, its backward passes still show in what they allocated.
    pub fn steps(&self) -> Steps {
        let steps = Steps::in_header(|index| self.words[index]);
        let busiest = self
            .sites
            .iter()
            .filter(|site| site.kind.backward && steps.count == 0)
            .max_by_key(|site| site.allocated.blocks);
        busiest.map_or(steps, |site| Steps {
            backward_passes: site.allocated.blocks,
            backward_began: site.last_allocation_clock,
            ..steps
        })
    }

    /// Whether every launch and copy from `clock` on showed which blocks it used.
    pub fn sees_uses_since(&self, clock: u64) -> bool {
        self.words[header::USES_SEEN_SINCE].checked_sub(1).is_some_and(|since| since <= clock)
    }

    /// The events of a run under `gpuleak fit`.
    pub fn trace(&self) -> impl Iterator<Item = Event> {
        let parts = records(&self.words).filter(|&(_, kind, _)| kind == kind::TRACE);
        let mut words = parts.flat_map(|(_, _, record)| &record[1..]).copied().take(trace::MAX_WORDS);
        std::iter::from_fn(move || Event::decode(&mut words))
    }

    /// A stored string.
    pub fn text(&self, id: RecordId) -> Option<String> {
        Some(String::from_utf8_lossy(&text_of(self.record(id, kind::TEXT)?, limits::TEXT_BYTES)?).into_owned())
    }

    /// The frames of a Python stack, innermost first.
    pub fn python_stack(&self, id: RecordId) -> impl DoubleEndedIterator<Item = RecordId> {
        let pairs = self.record(id, kind::PYTHON_STACK).map_or(&[][..], |record| &record[1..]);
        pairs
            .iter()
            .take(limits::STACK_FRAMES / 2)
            .flat_map(|&pair| <[RecordId; 2]>::from(RecordId::unpack(pair)))
            .filter(|id| id.is_some())
    }

    /// One frame of a Python stack.
    pub fn python_frame(&self, id: RecordId) -> Option<PythonFrame> {
        let record = self.record(id, kind::PYTHON_FRAME)?.get(..python_frame::WORDS)?;
        let (file, function) = RecordId::unpack(record[python_frame::FILE_AND_FUNCTION]);
        Some(PythonFrame {
            file: self.text(file)?,
            function: self.text(function)?,
            line: record[python_frame::LINE] as u32,
        })
    }

    /// The frames of a native stack, innermost first.
    pub fn native_stack(&self, id: RecordId) -> impl Iterator<Item = NativeFrame> {
        let frames = self.record(id, kind::NATIVE_STACK).map_or(&[][..], |record| &record[1..]);
        frames.iter().take(limits::STACK_FRAMES).filter(|&&word| word != 0).map(|&word| NativeFrame::unpack(word))
    }

    /// A site's live bytes in each bucket of the grid.
    pub fn history(&self, site: &Site) -> Vec<Range> {
        if site.shares.is_empty() { self.replay(site.series) } else { self.history_of_shares(&site.shares) }
    }

    /// The time since the recording began at the start of each bucket of the grid.
    pub fn timeline_ms(&self) -> Vec<u64> {
        let mut timeline = Series::default();
        timeline.words.copy_from_slice(&self.words[header::TIMELINE..][..series::WORDS]);
        timeline.last_value = PackedRange(timeline.words[series::OPEN_RANGE]).unpack().greatest;
        self.replay(timeline).iter().map(|range| range.least).collect()
    }

    /// Brings a copy of a history up to the end of the run, as its writer would have at the next change.
    fn replay(&self, series: Series) -> Vec<Range> {
        let stored = self.record(RecordId(series.words[series::HISTORY] as u32), kind::HISTORY);
        let stored = stored.and_then(|record| record.get(..history::WORDS));
        let copy = [const { AtomicU64::new(0) }; history::WORDS];
        stored.into_iter().flatten().enumerate().for_each(|(index, &word)| copy.set(index, word));
        let history = History(&copy);
        let open_tick = series.words[series::OPEN_TICK].min(tick_of(MAX_CLOCK));
        match stored {
            // The history was skipped, cut off, or added after the header was read. Unknown must not look like growth.
            None if series.words[series::HISTORY] != 0 => {
                history.extend(self.grid.ticks.end, PackedRange::flat(series.last_value));
            }
            None => history.begin(open_tick),
            Some(_) => {}
        }
        history.extend(open_tick + 1, PackedRange(series.words[series::OPEN_RANGE]));
        history.extend(self.grid.ticks.end, PackedRange::flat(series.last_value));
        history.read(&self.grid)
    }
}
