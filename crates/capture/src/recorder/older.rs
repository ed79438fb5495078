//! Memory from before gpuleak attached. Frameworks list it, and from then on it is followed like any other.
//!
//! It has no last use until one is seen: a graph or a table of pointers from before may be using it unseen.

use super::Recorder;
use crate::driver;
use foldhash::HashSet;
use gpuleak_ledger::{Block, Charge, Family, Owner, lock};
use gpuleak_linux::Uncancellable;
use gpuleak_recording::write::Release;
use gpuleak_recording::{Layer, Memory, Role, SiteKind};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Older {
    /// A pool's segments that are known only by their sum, since no array lies in them.
    unlocated: Mutex<Option<Charge>>,
    is_listed: AtomicBool,
}

/// A segment, as its pool describes it.
pub struct OlderSegment {
    pub block: driver::Block,
    /// It belongs to a graph, or to another pool of its own.
    pub is_private: bool,
    /// For one that grows by mapping, the size of its pieces.
    pub piece_bytes: Option<u64>,
}

fn segment_kind(pool: Layer, memory: Memory, device: u8) -> SiteKind {
    SiteKind { role: Role::Segment, pool: Some(pool), ..SiteKind::new(Layer::Cuda, memory, Some(device)) }
}

impl Recorder {
    /// Whether the frameworks have listed their memory from before attaching.
    #[inline]
    pub fn is_older_listed(&self) -> bool {
        self.older.is_listed.load(Relaxed)
    }

    pub fn note_older_listed(&self) {
        self.older.is_listed.store(true, Relaxed);
    }

    fn is_unknown(&self, address: u64) -> bool {
        self.segments.around(address).is_none() && !self.blocks.has(address)
    }

    fn adopt(&self, kind: SiteKind, block: &driver::Block) {
        let charge = self.charge(self.older_site(kind), block.range.end - block.range.start);
        self.insert_block(
            block.range.start,
            Block { charge, family: Family::Linear, owner: Owner::Primary(block.device) },
        );
    }

    /// Counts the CUDA block that `address` lies in, unless it is known.
    pub fn adopt_block(&self, address: u64) {
        if let Some(block) = driver::block_at(address).filter(|block| self.is_unknown(block.range.start)) {
            self.adopt(SiteKind::new(Layer::Cuda, block.memory, Some(block.device)), &block);
        }
    }

    /// Counts a pool's segment, unless it is known.
    pub fn adopt_segment(&self, pool: Layer, OlderSegment { block, is_private, piece_bytes }: &OlderSegment) {
        let kind = SiteKind { captured: *is_private, ..segment_kind(pool, block.memory, block.device) };
        let Some(piece_bytes) = *piece_bytes else {
            if self.is_unknown(block.range.start) {
                self.adopt(kind, block);
            }
            return;
        };
        for start in block.range.clone().step_by(piece_bytes as usize).filter(|&start| self.is_unknown(start)) {
            // The real handle is not known, so only the mapping keeps the piece alive.
            let (charge, handle) = (self.charge(self.older_site(kind), piece_bytes), !start);
            self.virtual_memory.create(handle, charge);
            self.virtual_memory.map(start, piece_bytes, handle);
            self.virtual_memory.end(self.virtual_memory.take_handle(handle));
            self.place(start, charge);
        }
    }

    /// Counts the segment that an array of `pool` lies in, where the pool lists none. Gives the array's kind.
    #[cold]
    pub fn adopt_segment_around(&self, pool: Layer, address: u64) -> Option<SiteKind> {
        let block = self.segments.around(address).is_none().then(|| driver::block_at(address))??;
        // A segment that was taken after CUDA's calls were bound, but before the pool's, was counted as a plain block.
        // A block of another framework's stays that framework's.
        if let Some(known) = self.take_block(block.range.start) {
            match self.kind_of(known.charge).is_some_and(|kind| kind.layer == Layer::Cuda) {
                true => self.freed(block.range.start, known.charge, Release::Freed),
                false => self.insert_block(block.range.start, known),
            }
        }
        if self.is_unknown(block.range.start) {
            let unlocated = lock(&self.older.unlocated).take();
            self.adopt(segment_kind(pool, block.memory, block.device), &block);
            unlocated.into_iter().for_each(|charge| self.released(charge, Release::Freed));
            let rest = unlocated.map(|charge| charge.bytes.saturating_sub(block.range.end - block.range.start));
            self.set_unlocated(pool, block.device, rest.unwrap_or(0));
        }
        self.kind_in_segment(pool, address)
    }

    fn set_unlocated(&self, pool: Layer, device: u8, bytes: u64) {
        let charge =
            (bytes > 0).then(|| self.charge(self.older_site(segment_kind(pool, Memory::Device, device)), bytes));
        *lock(&self.older.unlocated) = charge;
    }

    /// Counts what a pool says that it has beyond its known segments. Only the first listing does, as later ones find nothing new.
    pub fn adopt_rest_of_pool(&self, pool: Layer, device: u8, total_bytes: u64) {
        if self.is_older_listed() {
            return;
        }
        let is_its = |charge: &Charge| self.kind_of(*charge).is_some_and(|kind| kind.pool == Some(pool));
        let known: u64 = self.segments.all().into_iter().map(|it| it.1).filter(is_its).map(|charge| charge.bytes).sum();
        self.set_unlocated(pool, device, total_bytes.saturating_sub(known));
    }

    /// Notes the free of an unlisted older block. The sum of those shows a program that only replaces its memory.
    #[cold]
    pub fn unlisted_block_freed(&self, address: u64) {
        let _uncancellable = Uncancellable::new();
        // The block may have been among the unlocated segments, whose sum is then no longer known.
        let unlocated = lock(&self.older.unlocated).take();
        unlocated.into_iter().for_each(|charge| self.released(charge, Release::Freed));
        if let Some(block) = (!self.is_python_shutting_down()).then(|| driver::block_at(address)).flatten() {
            let kind = SiteKind { role: Role::Handle, ..SiteKind::new(Layer::Cuda, block.memory, Some(block.device)) };
            self.charge(self.older_site(kind), block.range.end - block.range.start);
        }
    }

    /// Counts an array in a known segment, unless it is known itself.
    pub fn adopt_array(&self, pool: Layer, address: u64, bytes: u64) {
        let Some(kind) = self.kind_in_segment(pool, address) else { return };
        let unwanted = self.arrays.insert_if_unknown(address, || self.charge_at(address, self.older_site(kind), bytes));
        unwanted.into_iter().for_each(|charge| self.released(charge, Release::Freed));
    }

    /// Ends a pool's older arrays and segments that a later list lacks: they were freed before they were counted.
    pub fn keep_only_older(&self, pool: Layer, arrays: &HashSet<u64>, segments: &HashSet<u64>) {
        let is_older =
            |charge| self.kind_of(charge).is_some_and(|it| it.is_older && it.pool.unwrap_or(it.layer) == pool);
        for (address, _) in self.arrays.all().into_iter().filter(|(address, _)| !arrays.contains(address)) {
            self.array_freed_if(address, is_older);
        }
        let is_gone =
            |address, block: &Block| (!segments.contains(&address) && is_older(block.charge)).then_some(address);
        for address in self.blocks.select(is_gone) {
            self.take_block(address).into_iter().for_each(|block| self.freed(address, block.charge, Release::Freed));
        }
    }
}
