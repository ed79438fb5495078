//! A model of PyTorch's caching allocator on one stream, with its default settings.
//!
//! The sizes and the order of its choices are those of `c10/cuda/CUDACachingAllocator.cpp`.

use std::collections::{BTreeMap, BTreeSet};

const MIB: u64 = 1 << 20;
pub const ALIGNMENT_BYTES: u64 = 512;
/// Larger requests have segments of their own kind.
const SMALL_BYTES: u64 = MIB;
/// Each segment starts at a multiple of this, so that no two touch.
const SPACING: u64 = 1 << 42;

/// How a pool takes memory from the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segments {
    /// By `cudaMalloc`, at rising addresses. The address decides between two free blocks of one size.
    Rising,
    /// By `cudaMalloc`, at falling addresses.
    Falling,
    /// By mapping pages into one range for small blocks, and one for large.
    Expandable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Used,
    Free,
    Unmapped,
}

#[derive(Clone, Copy)]
struct Block {
    start: u64,
    bytes: u64,
    state: State,
    is_small: bool,
}

impl Block {
    fn end(self) -> u64 {
        self.start + self.bytes
    }

    fn page_bytes(self) -> u64 {
        if self.is_small { 2 * MIB } else { 20 * MIB }
    }
}

pub struct Pool {
    segments: Segments,
    limit_bytes: u64,
    reserved_bytes: u64,
    made_segments: u64,
    /// How often the pool has taken memory from the driver or given some back.
    pub changes: u64,
    pub has_met_limit: bool,
    blocks: BTreeMap<u64, Block>,
    /// The free blocks, as `(is_small, bytes, start)`.
    free: BTreeSet<(bool, u64, u64)>,
}

fn segment_bytes(bytes: u64) -> u64 {
    if (SMALL_BYTES + 1..10 * MIB).contains(&bytes) { 20 * MIB } else { bytes.next_multiple_of(2 * MIB) }
}

impl Pool {
    pub fn new(segments: Segments, limit_bytes: u64) -> Self {
        let (blocks, free, limit_bytes) = (BTreeMap::new(), BTreeSet::new(), limit_bytes.min(SPACING / 2));
        let mut pool = Self {
            segments,
            limit_bytes,
            reserved_bytes: 0,
            made_segments: 0,
            changes: 0,
            has_met_limit: false,
            blocks,
            free,
        };
        for is_small in [false, true].into_iter().filter(|_| segments == Segments::Expandable) {
            // Each range must start at a multiple of both page sizes.
            let start = 20 * SPACING * u64::from(is_small);
            pool.put(Block { start, bytes: 10 * SPACING, state: State::Unmapped, is_small });
        }
        pool
    }

    fn before(&self, block: Block) -> Option<Block> {
        self.blocks.range(..block.start).next_back().map(|(_, &it)| it).filter(|it| it.end() == block.start)
    }

    fn after(&self, block: Block) -> Option<Block> {
        self.blocks.get(&block.end()).copied()
    }

    fn remove(&mut self, block: Block) {
        self.blocks.remove(&block.start);
        self.free.remove(&(block.is_small, block.bytes, block.start));
    }

    /// Adds a block, joined with its neighbours if all are free or all unmapped.
    fn put(&mut self, mut block: Block) -> Block {
        let neighbours = (block.state != State::Used).then(|| [self.before(block), self.after(block)]);
        for neighbour in neighbours.into_iter().flatten().flatten() {
            if neighbour.state == block.state {
                self.remove(neighbour);
                (block.start, block.bytes) = (block.start.min(neighbour.start), block.bytes + neighbour.bytes);
            }
        }
        self.blocks.insert(block.start, block);
        if block.state == State::Free {
            self.free.insert((block.is_small, block.bytes, block.start));
        }
        block
    }

    /// Gives a part of a block another state.
    fn change(&mut self, block: Block, start: u64, bytes: u64, state: State) -> Block {
        self.remove(block);
        for (start, end) in [(block.start, start), (start + bytes, block.end())] {
            if end > start {
                self.put(Block { start, bytes: end - start, ..block });
            }
        }
        self.put(Block { start, bytes, state, ..block })
    }

    /// The smallest free block that is large enough. One that could be extended counts as that much larger.
    fn best_fit(&self, bytes: u64, is_small: bool) -> Option<Block> {
        let reach = |it: Block| {
            it.bytes + self.after(it).filter(|next| next.state == State::Unmapped).map_or(0, |next| next.bytes)
        };
        let fitting = self.free.range((is_small, bytes, 0)..=(is_small, u64::MAX, 0));
        let mut fitting = fitting.filter_map(|(.., start)| self.blocks.get(start).copied()).peekable();
        let mut best = fitting.next()?;
        while let Some(next) = fitting.next_if(|&next| reach(next) < reach(best)) {
            best = next;
        }
        Some(best)
    }

    /// Maps pages at the lowest address that has room.
    fn extend(&mut self, bytes: u64, is_small: bool) -> Option<Block> {
        let has_room = |&first: &Block| {
            let run = std::iter::successors(Some(first), |&it| self.after(it)).take_while(|it| it.state != State::Used);
            run.into_iter().any(|it| it.end() - first.start >= bytes)
        };
        let unmapped = self.blocks.values().filter(|it| it.state == State::Unmapped && it.is_small == is_small);
        let mut block =
            unmapped.map(|&it| self.before(it).filter(|it| it.state == State::Free).unwrap_or(it)).find(has_room)?;
        while block.state == State::Unmapped || block.bytes < bytes {
            let (next, missing_bytes) = match block.state {
                State::Unmapped => (block, bytes),
                _ => (self.after(block)?, bytes - block.bytes),
            };
            let mapped_bytes = missing_bytes.next_multiple_of(block.page_bytes()).min(next.bytes);
            self.reserved_bytes += mapped_bytes;
            block = self.change(next, next.start, mapped_bytes, State::Free);
        }
        Some(block)
    }

    fn grow(&mut self, bytes: u64, is_small: bool) -> Option<Block> {
        if self.reserved_bytes + segment_bytes(bytes) > self.limit_bytes {
            self.has_met_limit = true;
            return None;
        }
        self.changes += 1;
        self.made_segments = (self.made_segments + 1) % (u64::MAX / SPACING);
        let start = match self.segments {
            Segments::Expandable => return self.extend(bytes, is_small),
            Segments::Rising => self.made_segments * SPACING,
            Segments::Falling => (u64::MAX / SPACING - self.made_segments) * SPACING,
        };
        self.reserved_bytes += segment_bytes(bytes);
        Some(self.put(Block { start, bytes: segment_bytes(bytes), state: State::Free, is_small }))
    }

    /// Gives back every segment or page that has no block in use.
    fn release_cache(&mut self) {
        for block in self.free.iter().filter_map(|(.., start)| self.blocks.get(start).copied()).collect::<Vec<_>>() {
            let (page_bytes, reserved_bytes) = (block.page_bytes(), self.reserved_bytes);
            let (start, end) = (block.start.next_multiple_of(page_bytes), block.end() / page_bytes * page_bytes);
            if self.segments == Segments::Expandable && start < end {
                self.change(block, start, end - start, State::Unmapped);
                self.reserved_bytes -= end - start;
            } else if self.before(block).or(self.after(block)).is_none() {
                self.remove(block);
                self.reserved_bytes -= block.bytes;
            }
            self.changes += u64::from(self.reserved_bytes != reserved_bytes);
        }
    }

    /// The block's address, or `None` if the pool is out of memory.
    pub fn allocate(&mut self, bytes: u64) -> Option<u64> {
        let bytes = bytes.clamp(1, SPACING).next_multiple_of(ALIGNMENT_BYTES);
        let is_small = bytes <= SMALL_BYTES;
        let block = self.best_fit(bytes, is_small).or_else(|| self.grow(bytes, is_small)).or_else(|| {
            self.release_cache();
            self.grow(bytes, is_small)
        })?;
        let is_split = is_small || self.segments == Segments::Expandable || block.bytes - bytes > SMALL_BYTES;
        Some(self.change(block, block.start, if is_split { bytes } else { block.bytes }, State::Used).start)
    }

    pub fn free(&mut self, address: u64) {
        if let Some(block) = self.blocks.remove(&address) {
            self.put(Block { state: State::Free, ..block });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{MIB, Pool, Segments};

    /// Leaves 4 MiB in use at the start of what was a block of 200 MiB, and asks for 250 MiB.
    fn survives_a_pinned_segment(segments: Segments) -> Option<u64> {
        let mut pool = Pool::new(segments, 300 * MIB);
        let large = pool.allocate(200 * MIB)?;
        pool.free(large);
        pool.allocate(4 * MIB)?;
        pool.allocate(250 * MIB)
    }

    #[test]
    fn a_small_block_pins_a_whole_segment_but_only_one_page() {
        assert_eq!([Segments::Rising, Segments::Falling].map(survives_a_pinned_segment), [None, None]);
        assert!(survives_a_pinned_segment(Segments::Expandable).is_some());
    }

    #[test]
    fn middling_blocks_share_segments_of_20_mib() {
        let mut pool = Pool::new(Segments::Rising, 40 * MIB);
        assert_eq!(std::iter::from_fn(|| pool.allocate(7 * MIB)).count(), 4);
    }
}
