//! Uses and frees in their order, waiting to be entered in [`Touches`].
//!
//! A framework evicts that table from the CPU caches between two launches. Appending to a log waits for no cache, and a
//! batch of entries then goes in while the table stays cached.

use crate::{Touch, Touches};

/// The log is entered in the table when it has this many addresses or events.
const BATCH: usize = 2048;

/// One launch or copy.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    /// The count of allocations.
    pub clock: u64,
    /// The count of launches.
    pub launches: u64,
    /// Its addresses were the source of a copy.
    pub is_copied: bool,
}

enum Event<Free> {
    /// A use, and the end of its range of `addresses`. The range starts where the previous use's ended.
    Use(Use, usize),
    Free(u64, Free),
}

/// The log and its table. `Free` is the caller's data about a freed block, handed back with that block's uses.
pub struct UseLog<Free> {
    /// Only the first `length` are valid. The rest is spare capacity.
    addresses: Vec<u64>,
    length: usize,
    events: Vec<Event<Free>>,
    touches: Touches,
}

impl<Free> Default for UseLog<Free> {
    fn default() -> Self {
        Self { addresses: Vec::new(), length: 0, events: Vec::new(), touches: Touches::default() }
    }
}

impl<Free> UseLog<Free> {
    /// Adds those of `words` that are addresses to the next use.
    #[inline(always)]
    pub fn offer(&mut self, words: impl ExactSizeIterator<Item = u64>, is_address: impl Fn(u64) -> bool) {
        if self.addresses.len() < self.length + words.len() {
            self.make_room(words.len());
        }
        let (room, mut kept) = (&mut self.addresses[self.length..], 0);
        // Arguments are too mixed for a branch to be predicted, so each is stored and the next may overwrite it.
        for word in words {
            room[kept] = word;
            kept += usize::from(is_address(word));
        }
        self.length += kept;
    }

    #[cold]
    fn make_room(&mut self, words: usize) {
        self.addresses.resize(self.length + words + BATCH, 0);
        self.touches.reserve(self.addresses.len());
    }

    /// Notes a use of the addresses that were offered since the last.
    #[inline(always)]
    pub fn used(&mut self, by: Use) {
        self.events.push(Event::Use(by, self.length));
    }

    /// Notes that the block at `address` was freed.
    #[inline(always)]
    pub fn freed(&mut self, address: u64, free: Free) {
        self.events.push(Event::Free(address, free));
    }

    /// Whether it is time to enter the log in the table.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.length.max(self.events.len()) >= BATCH
    }

    /// Enters all events, and tells `freed` of each block's uses up to its free. This allocates nothing.
    pub fn enter(&mut self, mut freed: impl FnMut(Free, Touch)) {
        let mut start = 0;
        for event in self.events.drain(..) {
            match event {
                Event::Use(Use { clock, launches, is_copied }, end) => {
                    let addresses = &self.addresses[std::mem::replace(&mut start, end)..end];
                    addresses.iter().for_each(|&address| self.touches.note(address, clock, launches, is_copied));
                }
                Event::Free(address, free) => freed(free, self.touches.at(address)),
            }
        }
        self.length = 0;
    }

    /// Gives `work` the table, which lacks the events that have not been entered yet.
    pub fn with_touches<R>(&mut self, work: impl FnOnce(&mut Touches) -> R) -> R {
        let result = work(&mut self.touches);
        self.touches.reserve(self.addresses.len());
        result
    }
}

#[cfg(test)]
mod tests {
    use super::{Use, UseLog};

    #[test]
    fn a_freed_block_gets_the_uses_before_its_free_and_none_of_its_successors() {
        let mut log = UseLog::default();
        let launch = |log: &mut UseLog<_>, clock, words: &[u64]| {
            log.offer(words.iter().copied(), |word| word >= 1000);
            log.used(Use { clock, launches: 0, is_copied: false });
        };
        launch(&mut log, 3, &[1000, 7, 2000, 8]);
        launch(&mut log, 5, &[2000]);
        log.freed(1000, "first");
        launch(&mut log, 9, &[9, 1000]);
        log.freed(1000, "second");
        log.freed(8, "never used");
        let mut last_uses = Vec::new();
        log.enter(|name, touch| last_uses.push((name, touch.clock())));
        assert_eq!(last_uses, [("first", 3), ("second", 9), ("never used", 0)]);
        assert_eq!(log.with_touches(|touches| (touches.count(), touches.at(2000).clock())), (2, 5));
    }
}
