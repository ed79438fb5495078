//! The addresses that launches and copies were given, each with its last two uses.
//!
//! Most point into the middle of a block. Finding that block at every launch would cost too much, so addresses are kept as
//! they come, and matched to blocks only when someone asks. A pool hands out the same addresses in every step.

use crate::Charge;
use foldhash::fast::FixedState;
use std::collections::HashMap;

/// A backstop, for a program that makes new addresses faster than [`Touches::fold`] merges them.
const MAX_ADDRESSES: usize = 1 << 20;
const MAX_ESCAPED: usize = 1 << 16;

/// The uses of an address or a block. Times are twice the count of allocations, plus one for the source of a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Touch {
    last: u64,
    /// The time between the last two uses. 0 if there was only one.
    gap: u32,
    /// The low 32 bits of the count of launches at the last use.
    launches: u32,
}

impl Touch {
    /// When it was last used.
    pub fn clock(self) -> u64 {
        self.last / 2
    }

    /// The count of launches at the last use, given the count now.
    pub fn launches(self, now: u64) -> u64 {
        now.saturating_sub((now as u32).wrapping_sub(self.launches).into())
    }

    /// Whether the last use was as the source of a copy.
    pub fn was_copied(self) -> bool {
        self.last % 2 == 1
    }

    /// When a block that was allocated at `birth` was last read, and when before that. 0 stands for never.
    #[inline]
    pub fn reads(self, birth: u64) -> [u64; 2] {
        let earlier = if self.gap == 0 { 0 } else { self.last.saturating_sub(self.gap.into()) };
        [self.last, earlier].map(|time| if time > 2 * birth { time.div_ceil(2) } else { 0 })
    }

    #[inline]
    fn followed_by(self, last: u64, launches: u32) -> Self {
        let gap = if last <= self.last { self.gap } else { (last - self.last).min(u32::MAX.into()) as u32 };
        Self { last: last.max(self.last), gap, launches }
    }

    fn merge(self, other: Self) -> Self {
        let (old, new) = if self.last <= other.last { (self, other) } else { (other, self) };
        let joined = old.followed_by(new.last, new.launches);
        Self { gap: if new.gap == 0 { joined.gap } else { joined.gap.min(new.gap) }, ..joined }
    }
}

/// Every address that was used.
#[derive(Clone, Default)]
pub struct Touches {
    by_address: HashMap<u64, Touch, FixedState>,
    /// Addresses that were copied to the card, where kernels can use them unseen, and when.
    escaped: HashMap<u64, u64, FixedState>,
}

/// The block that `address` lies in, if it was there at `clock`.
fn position(blocks: &[(u64, Charge)], address: u64, clock: u64, now: u64) -> Option<usize> {
    let index = blocks.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
    let (start, charge) = blocks[index];
    (address - start < charge.bytes && charge.birth(now) <= clock).then_some(index)
}

impl Touches {
    /// Notes a use at `clock`.
    #[inline]
    pub fn note(&mut self, address: u64, clock: u64, launches: u64, is_copied: bool) {
        let touch = self.by_address.entry(address).or_default();
        *touch = touch.followed_by(2 * clock + u64::from(is_copied), launches as u32);
    }

    /// Makes room, so that noting so many more addresses allocates nothing.
    pub fn reserve(&mut self, addresses: usize) {
        self.by_address.reserve(addresses);
    }

    /// Notes that an address was copied to the card as data.
    pub fn note_escape(&mut self, address: u64, clock: u64) {
        self.escaped.insert(address, clock);
    }

    /// Forgets all addresses if there are too many, and says whether it did.
    #[inline]
    pub fn has_overflowed(&mut self) -> bool {
        let is_full = self.by_address.len() >= MAX_ADDRESSES || self.escaped.len() >= MAX_ESCAPED;
        if is_full {
            *self = Self::default();
        }
        is_full
    }

    /// The uses of exactly this address.
    #[inline]
    pub fn at(&self, address: u64) -> Touch {
        self.by_address.get(&address).copied().unwrap_or_default()
    }

    /// How many addresses there are.
    pub fn count(&self) -> usize {
        self.by_address.len() + self.escaped.len()
    }

    /// For each of `blocks`, which are sorted by address: its uses, and whether its address has escaped.
    pub fn of_blocks(&self, blocks: &[(u64, Charge)], now: u64) -> Vec<(Option<Touch>, bool)> {
        let mut found = vec![(None::<Touch>, false); blocks.len()];
        for (&address, &touch) in &self.by_address {
            if let Some(index) = position(blocks, address, touch.clock(), now) {
                found[index].0 = Some(found[index].0.map_or(touch, |other| other.merge(touch)));
            }
        }
        for index in self.escaped.iter().filter_map(|(&address, &clock)| position(blocks, address, clock, now)) {
            found[index].1 = true;
        }
        found
    }

    /// Keeps one address for each of `blocks`, which were live at `now`, and whatever was used since.
    pub fn fold(&mut self, blocks: &[(u64, Charge)], now: u64) {
        let found = self.of_blocks(blocks, now);
        self.by_address.retain(|_, touch| touch.clock() > now);
        self.escaped.retain(|_, &mut clock| clock > now);
        for (&(start, _), (touch, has_escaped)) in blocks.iter().zip(found) {
            if let Some(touch) = touch {
                self.by_address.entry(start).or_insert(touch);
            }
            self.escaped.extend(has_escaped.then_some((start, now)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Charge, Touches};

    const BLOCKS: [(u64, Charge); 2] =
        [(1000, Charge { site: 1, born: 5, bytes: 100 }), (2000, Charge { site: 1, born: 9, bytes: 100 })];

    fn reads(touches: &Touches) -> Vec<Option<[u64; 2]>> {
        let found = touches.of_blocks(&BLOCKS, 20).into_iter().zip(BLOCKS);
        found.map(|((touch, _), (_, charge))| touch.map(|touch| touch.reads(charge.birth(20)))).collect()
    }

    #[test]
    fn filling_a_block_is_no_read_and_its_predecessors_uses_are_not_its_own() {
        let mut touches = Touches::default();
        touches.note(1000, 5, 0, false);
        touches.note(2000, 8, 0, true);
        touches.note(1100, 9, 0, false);
        assert_eq!(reads(&touches), [Some([0, 0]), None]);
    }

    #[test]
    fn inner_addresses_count_and_survive_folding() {
        let mut touches = Touches::default();
        [(1050, 7), (1099, 12), (3000, 12)]
            .into_iter()
            .for_each(|(address, clock)| touches.note(address, clock, 0, false));
        touches.note(2000, 9, 0, true);
        touches.note_escape(2010, 9);
        for _ in 0..2 {
            assert_eq!(reads(&touches), [Some([12, 7]), Some([10, 0])]);
            assert!(touches.of_blocks(&BLOCKS, 20)[1].1);
            touches.fold(&BLOCKS, 20);
        }
        assert_eq!(touches.count(), 3);
    }
}
