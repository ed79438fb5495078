//! Writing the ring of the last events, and the lists of live blocks.

use super::{Need, Writer, lock};
use crate::events::{CHUNK_EVENTS, CHUNKS, Event, KEPT_EVENTS, lap_of};
use crate::layout::{CACHE_LINE_WORDS, RecordId, WORD_BYTES, Words, block_list, header, kind};
use gpuleak_linux::hint::prefetch;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

const CHUNK_WORDS: usize = 1 + 2 * CHUNK_EVENTS as usize;

#[derive(Default)]
pub(super) struct Events {
    chunks: [AtomicU32; CHUNKS],
    /// The records of the latest two lists, the older first, and of the last error's. Each with its length in words.
    lists: Mutex<[(RecordId, usize); 3]>,
}

impl Writer {
    /// The words of event `number`, if its chunk of the ring exists.
    #[inline(always)]
    fn event_words(&self, number: u64) -> Option<&[AtomicU64]> {
        let chunk = self.events.chunks[(number / CHUNK_EVENTS) as usize % CHUNKS].load(Relaxed);
        (chunk != 0).then(|| self.record(RecordId(chunk + 1 + 2 * (number % CHUNK_EVENTS) as u32), 2))
    }

    /// Readers identify the ring's chunks by their order, so none is added after one that found no room.
    #[cold]
    fn add_chunk_if_due(&self, number: u64) {
        let index = (number / CHUNK_EVENTS) as usize;
        if index < CHUNKS && (index == 0 || self.event_words(number - 1).is_some()) {
            self.events.chunks[index].store(self.append(kind::EVENTS, CHUNK_WORDS, Need::Ordinary, |_| {}).0, Relaxed);
        }
    }

    /// Appends an event to the ring. The caller holds the lock.
    #[inline(always)]
    pub(super) fn log(&self, event: Event) {
        let number = self.file.header().at(header::EVENTS);
        if number.is_multiple_of(CHUNK_EVENTS) {
            self.add_chunk_if_due(number);
        }
        if let Some(words) = self.event_words(number) {
            let [place, size] = event.pack(lap_of(number));
            words.set(0, place);
            words.set(1, size);
            // Prefetch later slots, or the next lock would wait for a store that missed the caches.
            prefetch(words.as_ptr() as usize + 2 * CACHE_LINE_WORDS * WORD_BYTES);
        }
        self.file.header().set(header::EVENTS, number.wrapping_add(1));
    }

    /// Adds an event that changes no counter.
    pub fn add_event(&self, event: Event) {
        if let Some(_guard) = self.counting.take() {
            self.log(event);
        }
    }

    /// Whether the ring is half-way to losing events that came after the latest list of live blocks.
    #[inline(always)]
    pub fn is_list_due(&self) -> bool {
        self.file.header().at(header::EVENTS) >= self.file.header().at(header::NEXT_LIST)
    }

    /// Stores the list of live blocks, which is `None` if they are too many. An `error`'s list gets a copy of the ring.
    pub fn list_blocks(&self, error: Option<u64>, blocks: impl FnOnce() -> Option<Vec<Event>>) {
        let count = self.file.header().at(header::EVENTS);
        if error.is_none() {
            self.file.header().set(header::NEXT_LIST, count.saturating_add(KEPT_EVENTS / 2));
        }
        let blocks = blocks();
        let listed = blocks.as_ref().map_or(block_list::TOO_MANY, |blocks| blocks.len() as u64);
        let mut words = vec![0, 0, error.unwrap_or(0), count, listed, 0];
        words.extend(blocks.into_iter().flatten().flat_map(|block| block.pack(0)));
        if let Some(_guard) = error.and_then(|_| self.counting.take()) {
            let (end, before) = (self.file.header().at(header::EVENTS), words.len());
            let ring = (end.saturating_sub(KEPT_EVENTS)..end).rev().map_while(|number| self.event_words(number));
            words.extend(ring.collect::<Vec<_>>().into_iter().rev().flat_map(|event| [event.at(0), event.at(1)]));
            words[block_list::EVENTS] = (words.len() - before) as u64 / 2;
        }
        words[block_list::CHECKSUM] = block_list::checksum(words[block_list::ERROR..].iter().copied());
        let fill = |record: &[AtomicU64]| (1..words.len()).rev().for_each(|index| record.set(index, words[index]));

        let lists = &mut *lock(&self.events.lists);
        let (id, length_words) = &mut lists[if error.is_some() { 2 } else { 0 }];
        if words.len() <= *length_words {
            fill(self.record(*id, *length_words));
        } else {
            let roomy_words = words.len() * 3 / 2;
            let larger = self.append(kind::BLOCK_LIST, roomy_words, Need::Ordinary, fill);
            (*id, *length_words) = if larger.is_some() { (larger, roomy_words) } else { (*id, *length_words) };
        }
        if error.is_none() {
            lists.swap(0, 1);
        }
    }
}
