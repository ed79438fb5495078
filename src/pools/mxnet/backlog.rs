//! Counts operators that are pushed but not finished, and notes the longest stretch in which there always were some.

use gpuleak_capture::recorder::{self, PerRecording, Recorder};
use gpuleak_ledger::lock;
use gpuleak_recording::notes::{self, Note};
use gpuleak_recording::write::NoteRing;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A shorter queue is not worth a note.
const MIN_OPERATORS: u64 = 32;

/// The queue's length. It is outside the recorder, since work may be pushed before there is one.
static QUEUED: AtomicU64 = AtomicU64::new(0);

/// Counts a push, and gives the length of the queue with it.
pub fn pushed() -> u64 {
    QUEUED.fetch_add(1, Relaxed) + 1
}

pub fn finished(operators: u64) {
    if operators > 0 && QUEUED.fetch_sub(operators, Relaxed) == operators {
        recorder::if_started(|recorder| BACKLOG.of(recorder).on_empty(recorder));
    }
}

pub(super) static BACKLOG: PerRecording<Backlog> = PerRecording::new();

#[derive(Default)]
pub struct Backlog(Mutex<Stretch>);

#[derive(Default)]
struct Stretch {
    since: u64,
    most_operators: u64,
    is_noted: bool,
    /// A stretch is noted beyond this length, which grows by an eighth each time, so notes are rare.
    length_to_note: u64,
    ring: NoteRing,
}

impl Backlog {
    pub(super) fn on_push(&self, recorder: &Recorder, queued: u64) {
        let stretch = &mut *lock(&self.0);
        if queued == 1 {
            stretch.end(recorder);
            stretch.since = recorder.writer.clock();
        }
        stretch.most_operators = stretch.most_operators.max(queued);
        if queued >= MIN_OPERATORS && recorder.writer.clock().saturating_sub(stretch.since) > stretch.length_to_note {
            stretch.note(recorder, false);
        }
    }

    fn on_empty(&self, recorder: &Recorder) {
        lock(&self.0).end(recorder);
    }
}

impl Stretch {
    fn end(&mut self, recorder: &Recorder) {
        if self.is_noted {
            self.note(recorder, true);
        }
        self.most_operators = 0;
    }

    fn note(&mut self, recorder: &Recorder, has_ended: bool) {
        let clock = recorder.writer.clock();
        let length = clock.saturating_sub(self.since);
        self.length_to_note = length + length / 8;
        self.is_noted = !has_ended;
        let holdings_after = has_ended.then(|| recorder.writer.holdings());
        let note = notes::Backlog { since: self.since, clock, most_operators: self.most_operators, holdings_after };
        recorder.writer.add_note_to(&mut self.ring, &Note::Backlog(note));
    }
}
