//! Writing a recording, from any number of threads. Counting a block is no cancellation point.

mod counters;
mod crash;
mod events;
mod file;
mod file_loss;
mod gauges;
mod lock;
mod notes;
mod reads;
mod reuse;
mod series;
mod site_table;
mod sites;
mod stacks;
mod steps;

pub use counters::{Counted, Release};
pub use notes::NoteRing;
pub use reads::Free;
pub use site_table::{KEPT_IDLE_SITES, SiteStack, SiteTable, fold_recursion};
pub use stacks::NativeFrame;

use crate::layout::{self, CACHE_LINE_WORDS, End, Gap, RecordId, Words, header, kind};
use crate::notes::{Note, Process};
use file::MappedFile;
use gpuleak_linux::{Uncancellable, host};
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Kept free for the stackless rows that keep the totals exact once the file cannot grow.
const RESERVE_WORDS: usize = 8192;

/// An open recording.
pub struct Writer {
    file: MappedFile,
    began: Instant,
    appending: Mutex<()>,
    /// The words in use. The header has this count too, but other programs can overwrite the header.
    committed: AtomicUsize,
    counting: lock::Lock,
    other_side: steps::OtherSide,
    tick: series::Tick,
    events: events::Events,
    histories: AtomicUsize,
    spare_histories: Mutex<Vec<RecordId>>,
    sites: sites::Sites,
    /// For each stored note, the sites that it says held memory. Those must keep their stacks.
    sites_in_notes: Mutex<HashMap<RecordId, Vec<RecordId>>>,
    crash: RecordId,
}

/// Whether a record may use the last of the room.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Ordinary,
    Essential,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn store_bytes(words: &[AtomicU64], bytes: &[u8]) {
    for (index, chunk) in bytes.chunks(layout::WORD_BYTES).enumerate() {
        let mut word = [0; layout::WORD_BYTES];
        word[..chunk.len()].copy_from_slice(chunk);
        words.set(index, u64::from_le_bytes(word));
    }
}

impl Writer {
    /// Creates a recording at `path`, which must not exist.
    pub fn create(path: &Path, process: Process) -> io::Result<Self> {
        let file = MappedFile::create(path)?;
        let words = file.words();
        words.set(header::VERSION, layout::VERSION);
        words.set(header::COMMITTED, header::WORDS as u64);
        words.set(header::NEXT_LIST, crate::events::KEPT_EVENTS / 2);
        let mut writer = Self {
            file,
            began: Instant::now(),
            appending: Mutex::default(),
            committed: AtomicUsize::new(header::WORDS),
            counting: lock::Lock::default(),
            other_side: steps::OtherSide::default(),
            tick: series::Tick::default(),
            events: events::Events::default(),
            histories: AtomicUsize::new(0),
            spare_histories: Mutex::default(),
            sites: sites::Sites::default(),
            sites_in_notes: Mutex::default(),
            crash: RecordId::NONE,
        };
        let (began_unix_ms, original) = (host::now_unix_ms(), path.to_string_lossy().into_owned());
        writer.add_note(&Note::Process(Process { began_unix_ms, original, ..process }));
        writer.note_sign_of_life();
        writer.crash = writer.reserve_crash_record();
        writer.file.words().set(header::MAGIC, layout::MAGIC);
        writer.file.take_name()?;
        Ok(writer)
    }

    /// Where the recording is.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The number of allocations so far.
    #[inline]
    pub fn clock(&self) -> u64 {
        self.file.header().at(header::CLOCK)
    }

    /// Roughly how many kernels and graphs were launched so far.
    #[inline]
    pub fn launches(&self) -> u64 {
        self.file.header().at(header::LAUNCHES)
    }

    /// Counts launches. Racing threads may lose a few, which costs less than a locked instruction would.
    #[inline]
    pub fn add_launches(&self, count: u64) {
        self.file.header().set(header::LAUNCHES, self.launches() + count);
    }

    /// Notes that all uses of blocks are seen from `clock` on, though some before may have been hidden.
    pub fn see_uses_from(&self, clock: u64) {
        self.file.header()[header::USES_SEEN_SINCE].fetch_max(clock + 1, std::sync::atomic::Ordering::Relaxed);
    }

    /// The time since the recording began.
    pub fn elapsed_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    /// Notes that the process is there now. Safe in a signal handler.
    pub fn note_sign_of_life(&self) {
        self.file.header().set(header::LAST_SEEN_UNIX_MS, host::now_unix_ms());
    }

    /// Notes how the process ends. Safe in a signal handler.
    pub fn set_end(&self, end: End) {
        self.note_sign_of_life();
        self.file.header().set(header::END, end.pack());
    }

    /// Lets go of a finished recording's file. Calls in flight finish in a copy.
    pub fn close(&self) -> io::Result<()> {
        self.file.move_to_memory()
    }

    /// Marks the process as ended by `exec`, and undoes that if `exec` returns. Safe in a signal handler.
    pub fn during_exec<R>(&self, exec: impl FnOnce() -> R) -> R {
        let change =
            |from, to| self.file.header()[header::END].compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire);
        self.note_sign_of_life();
        let _ = change(0, End::Exec.pack());
        let failure = exec();
        let _ = change(End::Exec.pack(), 0);
        failure
    }

    /// Appends to the trace. Says whether there was room.
    pub fn add_to_trace(&self, words: &[u64]) -> bool {
        let fill = |record: &[AtomicU64]| (1..).zip(words).for_each(|(index, &word)| record.set(index, word));
        words.is_empty() || self.append(kind::TRACE, 1 + words.len(), Need::Ordinary, fill).is_some()
    }

    /// Notes that something is missing. Safe in a signal handler.
    pub fn set_gap(&self, gap: Gap) {
        if self.file.header().at(header::GAPS) & gap as u64 == 0 {
            self.file.header()[header::GAPS].fetch_or(gap as u64, Ordering::Relaxed);
        }
    }

    #[inline]
    fn record(&self, id: RecordId, length_words: usize) -> &[AtomicU64] {
        &self.file.words()[id.0 as usize..id.0 as usize + length_words]
    }

    /// Appends a record, which readers see only once `fill` has returned. Gives no record if there is no room.
    fn append(&self, kind: u32, length_words: usize, need: Need, fill: impl FnOnce(&[AtomicU64])) -> RecordId {
        let _appending = lock(&self.appending);
        let committed = self.committed.load(Ordering::Relaxed);
        // Appending to a file that was written over would hide the damage from `is_corrupted`.
        if self.file.header().at(header::COMMITTED) != committed as u64 {
            return RecordId::NONE;
        }
        // Counters that every allocation updates should span as few cache lines as they can.
        let is_hot = matches!(kind, kind::SITE | kind::ACCOUNT);
        let start = if is_hot { committed.next_multiple_of(CACHE_LINE_WORDS) } else { committed };
        let end = start + length_words;
        if !self.has_room(end + if need == Need::Ordinary { RESERVE_WORDS } else { 0 }) {
            return RecordId::NONE;
        }
        let words = self.file.words();
        let head = |kind: u32, length_words: usize| u64::from(kind) | (length_words as u64) << 32;
        if start > committed {
            words.set(committed, head(kind::PADDING, start - committed));
        }
        words.set(start, head(kind, length_words));
        fill(&words[start..end]);
        words.set(header::COMMITTED, end as u64);
        self.committed.store(end, Ordering::Release);
        RecordId(start as u32)
    }

    fn has_room(&self, words: usize) -> bool {
        if words <= self.file.words().len() {
            return true;
        }
        let _uncancellable = Uncancellable::new();
        // Once growing has failed it is not tried again, or every later allocation would pay for system calls.
        let grown = !self.is_out_of_room() && self.file.grow_to(words).is_ok();
        if !grown {
            self.set_gap(Gap::OutOfRoom);
        }
        grown
    }

    fn is_out_of_room(&self) -> bool {
        self.file.header().at(header::GAPS) & Gap::OutOfRoom as u64 != 0
    }
}
