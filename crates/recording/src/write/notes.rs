//! Writing notes, and reusing the room of those that are outdated.

use super::{Need, Writer, lock, store_bytes};
use crate::layout::{Gap, RecordId, WORD_BYTES, Words, kind, note};
use crate::notes::{Backlog, Note};
use std::sync::atomic::AtomicU64;

/// Room for at least the latest `KEPT` notes of one kind, so that the file does not grow with the length of the run.
#[derive(Default)]
pub struct NoteRing<const KEPT: usize = 1> {
    /// Each slot's record and its length in words. There is one more than `KEPT`, for the note that is being written.
    slots: Vec<(RecordId, usize)>,
    next: usize,
}

fn store(words: &[AtomicU64], json: &[u8]) {
    words.set(note::LENGTH_BYTES, json.len() as u64);
    store_bytes(&words[note::DATA..], json);
    words.set(note::CHECKSUM, note::checksum(json));
}

fn words_for(json: &[u8]) -> usize {
    note::DATA + json.len().div_ceil(WORD_BYTES)
}

impl Writer {
    fn append_note(&self, note: &Note, json: &[u8], length_words: usize) -> RecordId {
        let id = self.append(kind::NOTE, length_words, Need::Ordinary, |words| store(words, json));
        // Without its error note, a run that died of running out of memory would pass for healthy.
        if !id.is_some() && matches!(note, Note::OutOfMemory(_)) {
            self.set_gap(Gap::ErrorLost);
        }
        self.keep_sites_of(id, note);
        id
    }

    fn keep_sites_of(&self, id: RecordId, note: &Note) {
        let holdings = match note {
            Note::OutOfMemory(error) | Note::RefusedSegment(error) => &error.holdings,
            Note::Card(card) => &card.holdings,
            Note::Mark(mark) => &mark.holdings,
            Note::Backlog(Backlog { holdings_after: Some(holdings), .. }) => holdings,
            _ => return,
        };
        lock(&self.sites_in_notes).insert(id, holdings.iter().map(|&(site, _)| site).collect());
    }

    /// Adds a note that is never overwritten.
    pub fn add_note(&self, note: &Note) -> RecordId {
        let json = serde_json::to_vec(note).unwrap_or_default();
        self.append_note(note, &json, words_for(&json))
    }

    /// Adds a note in place of the ring's oldest.
    pub fn add_note_to<const KEPT: usize>(&self, ring: &mut NoteRing<KEPT>, note: &Note) {
        ring.slots.resize(KEPT + 1, (RecordId::NONE, 0));
        let json = serde_json::to_vec(note).unwrap_or_default();
        let (id, length_words) = ring.slots[ring.next];
        if words_for(&json) <= length_words {
            store(self.record(id, length_words), &json);
            self.keep_sites_of(id, note);
        } else {
            let roomy_words = words_for(&json).next_power_of_two();
            let larger = self.append_note(note, &json, roomy_words);
            if !larger.is_some() {
                return;
            }
            if id.is_some() {
                self.record(id, length_words).set(note::LENGTH_BYTES, 0);
                lock(&self.sites_in_notes).remove(&id);
            }
            ring.slots[ring.next] = (larger, roomy_words);
        }
        ring.next = (ring.next + 1) % ring.slots.len();
    }
}
