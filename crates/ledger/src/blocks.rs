//! Blocks that are known by one address or handle and go away in one call.

use crate::{Charge, Map, Owner};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Many shards, so that threads rarely contend for one.
const SHARDS: usize = 2048;
const RECENT_FREE_BITS: u32 = 12;

/// Which call frees a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// `cuMemFree` or `cuMemFreeAsync`: plain, pitched, managed and stream-ordered memory.
    Linear,
    /// `cuMemFreeHost`.
    Pinned,
    /// `cuMemHostUnregister`.
    Registered,
    /// `cuArrayDestroy` or `cuMipmappedArrayDestroy`. Known by handle, not by address.
    Texture,
    /// `cuIpcCloseMemHandle`.
    Imported,
}

/// A live block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its size and site.
    pub charge: Charge,
    /// Which call frees it.
    pub family: Family,
    /// The context whose end takes it away.
    pub owner: Owner,
}

/// Why CUDA refused a free, with the site that allocated the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// The block was freed not long ago.
    Double(u32),
    /// The address lies inside the block.
    Interior(u32),
    /// Another call frees this block.
    WrongKind(u32),
    /// No block explains it.
    Unknown,
}

/// The live CUDA blocks of a process.
pub struct Blocks {
    live: Map<u64, Block>,
    /// Addresses and sites of recent frees. A collision only loses the explanation of a double free.
    recent_frees: Box<[(AtomicU64, AtomicU32)]>,
}

impl Default for Blocks {
    fn default() -> Self {
        Self {
            live: Map::with_hasher_and_shard_amount(Default::default(), SHARDS),
            recent_frees: (0..1 << RECENT_FREE_BITS).map(|_| Default::default()).collect(),
        }
    }
}

impl Blocks {
    /// Adds a block, or puts one back. Returns any that was at its address, whose free must have gone unseen.
    #[inline]
    pub fn insert(&self, address: u64, block: Block) -> Option<Block> {
        self.live.insert(address, block)
    }

    /// Whether a block starts at `address`.
    pub fn has(&self, address: u64) -> bool {
        self.live.contains_key(&address)
    }

    /// Takes out the block at `address`.
    #[inline]
    pub fn take(&self, address: u64) -> Option<Block> {
        let (_, block) = self.live.remove(&address)?;
        self.remember_free(address, &block);
        Some(block)
    }

    /// Takes out every block that ends with `owner`.
    pub fn take_all_of(&self, owner: Owner) -> Vec<(u64, Block)> {
        let mut taken = Vec::new();
        self.live.retain(|&address, block| {
            if block.owner == owner {
                self.remember_free(address, block);
                taken.push((address, *block));
            }
            block.owner != owner
        });
        taken
    }

    /// What `pick` makes of each live block. It runs under a lock.
    pub fn select<T>(&self, mut pick: impl FnMut(u64, &Block) -> Option<T>) -> Vec<T> {
        self.live.iter().filter_map(|entry| pick(*entry.key(), entry.value())).collect()
    }

    /// Explains a refused free. Looks at every block.
    pub fn misuse(&self, address: u64, family: Family) -> Misuse {
        if let Some(block) = self.live.get(&address) {
            return if block.family == family { Misuse::Unknown } else { Misuse::WrongKind(block.charge.site) };
        }
        let (freed_address, site) = self.recent_free(address);
        if freed_address.load(Relaxed) == address {
            return Misuse::Double(site.load(Relaxed));
        }
        let around = self.live.iter().find(|entry| address.wrapping_sub(*entry.key()) < entry.charge.bytes);
        around.map_or(Misuse::Unknown, |entry| Misuse::Interior(entry.charge.site))
    }

    fn recent_free(&self, address: u64) -> &(AtomicU64, AtomicU32) {
        &self.recent_frees[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_FREE_BITS)) as usize]
    }

    fn remember_free(&self, address: u64, block: &Block) {
        let (freed_address, site) = self.recent_free(address);
        // Slots share cache lines with other threads' slots, and a loop frees the same addresses again and again.
        if (freed_address.load(Relaxed), site.load(Relaxed)) != (address, block.charge.site) {
            freed_address.store(address, Relaxed);
            site.store(block.charge.site, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Block, Blocks, Charge, Family, Misuse, Owner};

    fn block(site: u32, family: Family, owner: Owner) -> Block {
        Block { charge: Charge::new(site, 100), family, owner }
    }

    #[test]
    fn a_context_takes_only_its_own_blocks() {
        let blocks = Blocks::default();
        let pinned = block(1, Family::Pinned, Owner::Primary(0));
        blocks.insert(1000, pinned);
        blocks.insert(2000, block(2, Family::Linear, Owner::Primary(1)));
        blocks.insert(3000, block(3, Family::Linear, Owner::Process));
        assert_eq!(blocks.take_all_of(Owner::Primary(0)), [(1000, pinned)]);
        assert_eq!([1000, 2000, 3000].map(|address| blocks.take(address).is_some()), [false, true, true]);
    }

    #[test]
    fn refused_frees_are_told_apart() {
        let blocks = Blocks::default();
        blocks.insert(1000, block(1, Family::Pinned, Owner::Process));
        blocks.insert(2000, block(2, Family::Linear, Owner::Process));
        blocks.take(2000);
        assert_eq!(
            [1000, 1099, 1100, 2000].map(|address| blocks.misuse(address, Family::Linear)),
            [Misuse::WrongKind(1), Misuse::Interior(1), Misuse::Unknown, Misuse::Double(2)]
        );
    }
}
