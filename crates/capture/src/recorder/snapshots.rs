//! Numbered notes of which only the first and last few are kept, so that the file does not grow with the run.

use super::Recorder;
use gpuleak_ledger::lock;
use gpuleak_recording::notes::{Mark, Note};
use gpuleak_recording::write::{NoteRing, Writer};
use std::sync::Mutex;

/// This many are kept from the start of the run, and at least as many from its end.
const KEPT: usize = 8;

/// How many snapshots have been taken, and the ring that holds the latest.
#[derive(Default)]
pub struct Snapshots(Mutex<(u64, NoteRing<KEPT>)>);

impl Snapshots {
    /// Stores the next one, and returns its number.
    pub fn take(&self, writer: &Writer, note: impl FnOnce(u64) -> Note) -> u64 {
        let (count, latest) = &mut *lock(&self.0);
        *count += 1;
        store(writer, *count, latest, &note(*count));
        *count
    }
}

/// Notes that each belong to a snapshot, and last at least as long as it does.
#[derive(Default)]
pub struct Postscripts(Mutex<NoteRing<{ KEPT + 1 }>>);

impl Postscripts {
    pub fn add(&self, writer: &Writer, number: u64, note: &Note) {
        store(writer, number, &mut lock(&self.0), note);
    }
}

fn store<const N: usize>(writer: &Writer, number: u64, latest: &mut NoteRing<N>, note: &Note) {
    if number <= KEPT as u64 {
        writer.add_note(note);
    } else {
        writer.add_note_to(latest, note);
    }
}

impl Recorder {
    /// Stores what every site holds now, under the program's name for this moment.
    pub fn mark(&self, name: String) {
        let writer = &self.writer;
        let (clock, elapsed_ms) = (writer.clock(), writer.elapsed_ms());
        self.marks
            .take(writer, |number| Note::Mark(Mark { number, name, clock, elapsed_ms, holdings: writer.holdings() }));
    }
}
