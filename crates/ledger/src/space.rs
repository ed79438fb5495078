//! The space around blocks: holes in a pool's segments, and the unused rest of pages.

use crate::Charge;
use std::cmp::Reverse;
use std::collections::HashMap;

/// The driver hands out device memory in pages of this size, which small blocks share.
const PAGE_BYTES: u64 = 2 << 20;

/// The free space in a pool's segments.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Holes {
    /// The total free space.
    pub free_bytes: u64,
    /// The largest piece.
    pub largest_bytes: u64,
    /// Each segment's free space, shared among the sites of its arrays. The largest first.
    pub pinned_by: Vec<Charge>,
    /// The layout of each segment, those with the most free space first.
    pub segments: Vec<Layout>,
}

/// The inside of one segment.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Its size.
    pub bytes: u64,
    /// How much of it is holes.
    pub free_bytes: u64,
    /// In the order of addresses, with neighbours of one site merged. A hole has site 0.
    pub pieces: Vec<Charge>,
}

impl Layout {
    fn add(&mut self, site: u32, bytes: u64) {
        match self.pieces.last_mut() {
            _ if bytes == 0 => {}
            Some(last) if last.site == site => last.bytes += bytes,
            _ => self.pieces.push(Charge::new(site, bytes)),
        }
    }
}

impl Holes {
    /// Keeps only the first `limit` pieces, and returns the segments that are left with none.
    pub fn shorten(&mut self, mut limit: usize) -> Vec<Layout> {
        for segment in &mut self.segments {
            segment.pieces.truncate(limit);
            limit -= segment.pieces.len();
        }
        self.segments.extract_if(.., |segment| segment.pieces.is_empty()).collect()
    }
}

/// Maps the holes between `arrays` in `segments`, which are sorted by address.
pub fn holes(segments: &[(u64, Charge)], mut arrays: Vec<(u64, Charge)>) -> Holes {
    arrays.sort_unstable_by_key(|&(address, _)| address);
    let position = |address: u64| arrays.partition_point(|&(start, _)| start < address);
    // Segments that touch are one if an array lies across the seam, as in a pool that grows by mapping.
    let is_one = |&(first, segment): &(u64, Charge), &(second, _): &(u64, Charge)| {
        let reaches_across = |&(start, array): &(u64, Charge)| start + array.bytes > second;
        first + segment.bytes == second && arrays[..position(second)].last().is_some_and(reaches_across)
    };
    let (mut holes, mut pinned) = (Holes::default(), HashMap::<u32, u64>::new());
    for run in segments.chunk_by(is_one) {
        let start = run[0].0;
        let end = start + run.iter().map(|(_, segment)| segment.bytes).sum::<u64>();
        let inside = &arrays[position(start)..position(end)];
        let (mut reached, mut layout) = (start, Layout { bytes: end - start, ..Layout::default() });
        for &(address, array) in inside.iter().chain([&(end, Charge::new(0, 0))]) {
            let hole = address.saturating_sub(reached);
            (layout.free_bytes, holes.largest_bytes) = (layout.free_bytes + hole, holes.largest_bytes.max(hole));
            layout.add(0, hole);
            layout.add(array.site, (address + array.bytes).min(end).saturating_sub(reached.max(address)));
            reached = reached.max(address + array.bytes);
        }
        holes.free_bytes += layout.free_bytes;
        for (_, array) in inside {
            *pinned.entry(array.site).or_default() += layout.free_bytes / inside.len() as u64;
        }
        holes.segments.push(layout);
    }
    holes.segments.sort_by_key(|segment| Reverse((segment.free_bytes, segment.bytes)));
    holes.pinned_by =
        pinned.into_iter().map(|(site, bytes)| Charge::new(site, bytes)).filter(|pin| pin.bytes > 0).collect();
    holes.pinned_by.sort_unstable_by_key(|pin| (Reverse(pin.bytes), pin.site));
    holes
}

/// The unused bytes in the pages that these blocks, each an address and a size, lie in.
pub fn rounding_bytes(mut blocks: Vec<(u64, u64)>) -> u64 {
    blocks.sort_unstable();
    let (mut pages, mut next_page, mut used_bytes) = (0, 0, 0);
    for (address, bytes) in blocks {
        let end_page = (address + bytes).div_ceil(PAGE_BYTES);
        pages += end_page.saturating_sub(next_page.max(address / PAGE_BYTES));
        (next_page, used_bytes) = (next_page.max(end_page), used_bytes + bytes);
    }
    (pages * PAGE_BYTES).saturating_sub(used_bytes)
}

#[cfg(test)]
mod tests {
    use super::{Charge, PAGE_BYTES, holes, rounding_bytes};

    fn at(address: u64, bytes: u64, site: u32) -> (u64, Charge) {
        (address, Charge::new(site, bytes))
    }

    #[test]
    fn holes_end_at_a_seam_unless_an_array_crosses_it() {
        let segments = [at(0, 100, 9), at(100, 100, 9), at(200, 100, 9)];
        let found = holes(&segments, vec![at(190, 20, 2), at(0, 40, 1), at(5000, 10, 3)]);
        let pinned_by = vec![Charge::new(2, 180), Charge::new(1, 60)];
        assert_eq!((found.free_bytes, found.largest_bytes, found.pinned_by), (240, 90, pinned_by));
    }

    #[test]
    fn a_map_merges_neighbours_and_keeps_the_emptiest_segments() {
        let segments = [at(0, 100, 9), at(200, 100, 9), at(400, 50, 9)];
        let mut found =
            holes(&segments, vec![at(0, 40, 1), at(50, 50, 2), at(210, 5, 1), at(215, 5, 1), at(400, 50, 3)]);
        let left_out = found.shorten(4);
        let pieces = found.segments.iter().map(|it| it.pieces.iter().map(|piece| (piece.site, piece.bytes)).collect());
        assert_eq!(pieces.collect::<Vec<Vec<_>>>(), [vec![(0, 10), (1, 10), (0, 80)], vec![(1, 40)]]);
        assert_eq!(left_out.iter().map(|segment| segment.bytes).collect::<Vec<_>>(), [50]);
    }

    #[test]
    fn small_blocks_share_a_page() {
        let blocks = vec![(512, 1), (0, 1), (4 * PAGE_BYTES, PAGE_BYTES + 1)];
        assert_eq!(rounding_bytes(blocks), 2 * PAGE_BYTES - 3);
    }
}
