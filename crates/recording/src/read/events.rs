//! The last events before a moment, and the blocks that were live then.

use super::{Recording, records};
use crate::events::{Action, CHUNK_EVENTS, CHUNKS, Event, KEPT_EVENTS, lap_of};
use crate::layout::{block_list, header, kind};
use std::collections::BTreeMap;

/// Why the live blocks are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unlisted {
    /// The writer kept no events.
    NotRecorded,
    /// There were more than [`crate::events::MOST_LISTED_BLOCKS`].
    TooMany,
    /// The file ran out of room, or is damaged.
    Lost,
}

/// What led up to an error, or to the end of the recording.
pub struct Recent {
    /// The error's number.
    pub error: Option<u64>,
    /// The oldest first.
    pub events: Vec<Event>,
    /// The live blocks at some time during the events.
    listed: Result<Vec<Event>, Unlisted>,
}

impl Recent {
    /// The arrays and segments that are live after the last event, by address.
    pub fn live(&self) -> Result<Vec<Event>, Unlisted> {
        let mut live = BTreeMap::new();
        // The last event at an address decides, so it does no harm that some are older than the list.
        for event in self.listed.as_ref().map_err(|why| *why)?.iter().chain(&self.events).filter(|it| it.address != 0) {
            let key = (event.address, matches!(event.action, Action::Allocated | Action::Freed));
            match event.action {
                Action::Allocated | Action::Placed => _ = live.insert(key, *event),
                // A segment is freed at the address of its first array.
                _ if live.get(&key).is_some_and(|block| block.site == event.site) => _ = live.remove(&key),
                Action::Freed | Action::Removed => {}
            }
        }
        Ok(live.into_values().collect())
    }
}

/// A list's record, cut to its content. `None` if it was being written.
fn whole_list(record: &[u64]) -> Option<&[u64]> {
    let blocks = Some(*record.get(block_list::BLOCKS)?).filter(|&it| it != block_list::TOO_MANY).unwrap_or(0);
    let pairs = usize::try_from(blocks.checked_add(*record.get(block_list::EVENTS)?)?).ok()?;
    let list = record.get(..pairs.checked_mul(2)?.checked_add(block_list::DATA)?)?;
    (list[block_list::CHECKSUM] == block_list::checksum(list[block_list::ERROR..].iter().copied())).then_some(list)
}

/// A list's blocks and events.
fn parse(list: &[u64]) -> (Result<Vec<Event>, Unlisted>, Vec<Event>) {
    let mut blocks: Vec<_> = list[block_list::DATA..].as_chunks().0.iter().map(|&pair| Event::unpack(pair).0).collect();
    let events = blocks.split_off(blocks.len() - list[block_list::EVENTS] as usize);
    (if list[block_list::BLOCKS] == block_list::TOO_MANY { Err(Unlisted::TooMany) } else { Ok(blocks) }, events)
}

impl Recording {
    fn records_of(&self, wanted: u32) -> impl Iterator<Item = &[u64]> {
        records(&self.words).filter(move |&(_, kind, _)| kind == wanted).map(|(.., record)| record)
    }

    fn lists(&self) -> impl Iterator<Item = &[u64]> {
        self.records_of(kind::BLOCK_LIST).filter_map(whole_list)
    }

    /// The events before the last out-of-memory error that has them.
    pub fn before_error(&self) -> Option<Recent> {
        let list = self.lists().max_by_key(|list| list[block_list::ERROR]).filter(|it| it[block_list::ERROR] > 0)?;
        let (listed, events) = parse(list);
        Some(Recent { error: Some(list[block_list::ERROR]), events, listed })
    }

    /// The events before the end of the program's work, or before now.
    pub fn before_end(&self) -> Recent {
        let (chunks, end): (Vec<_>, _) = (self.records_of(kind::EVENTS).collect(), self.words[header::EVENTS]);
        let event = |number: u64| {
            let chunk = chunks.get((number / CHUNK_EVENTS) as usize % CHUNKS)?;
            let (event, lap) = Event::unpack(*chunk.get(1 + 2 * (number % CHUNK_EVENTS) as usize..)?.first_chunk()?);
            (lap == lap_of(number)).then_some(event)
        };
        // Skip the oldest slot: a killed process may have been overwriting it with a new event.
        let mut events: Vec<_> = (end.saturating_sub(KEPT_EVENTS - 1)..end).rev().map_while(event).collect();
        events.reverse();
        let during = end - events.len() as u64..=end;
        let latest = || self.lists().filter(|list| during.contains(&list[block_list::EVENT_COUNT]));
        let listed = match *during.start() {
            _ if end == 0 && self.grid.clock() > 0 => Err(Unlisted::NotRecorded),
            0 => Ok(Vec::new()),
            _ => latest().max_by_key(|it| it[block_list::EVENT_COUNT]).map_or(Err(Unlisted::Lost), |it| parse(it).0),
        };
        Recent { error: None, events, listed }
    }
}
