//! Samples of a whole card: what NVML says, beside all that gpuleak knows of the same moment.

use super::{Budget, Recorder};
use crate::sys::stacks::wiping_after;
use gpuleak_ledger::{Family, Map, Owner, space};
use gpuleak_recording::notes::{Card, Note};
use gpuleak_recording::write::NoteRing;
use gpuleak_recording::{Memory, SiteKind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

#[derive(Default)]
pub struct Cards {
    pub(super) nvml: super::nvml::Library,
    /// For each device that NVML gave no figures of: its size, if its memory is the host's.
    pub(super) integrated_bytes: Map<u8, Option<u64>>,
    latest: Map<u8, NoteRing>,
    periodic: Budget<50, 1>,
    at_teardown: Budget<500, 5>,
    /// One more than the clock at the last teardown. The sample before it is kept until the next allocation.
    torn_down_at: AtomicU64,
    /// The process is exiting, and the driver's and NVML's destructors are about to run.
    is_closed: AtomicBool,
}

fn is_on_card(kind: Option<SiteKind>, device: u8) -> bool {
    kind.is_some_and(|kind| kind.device == Some(device) && kind.memory == Memory::Device)
}

impl Recorder {
    fn sample(&self, device: u8) -> Card {
        let mut holdings = self.holdings_awake();
        holdings.retain(|&(site, _)| is_on_card(self.writer.site_kind(site), device));
        let (rounding_bytes, driver_cache_bytes) = self.rounding_and_driver_cache(device);
        let (overheads, is_estimate) = self.overheads.of(device);
        Card {
            device,
            clock: self.writer.clock(),
            elapsed_ms: self.writer.elapsed_ms(),
            usage: self.usage(device),
            holdings,
            overheads,
            is_estimate,
            rounding_bytes,
            driver_cache_bytes,
            lent_bytes: self.lent_bytes.get(&device).map_or(0, |bytes| *bytes),
        }
    }

    /// What the blocks on `device` take from the card beyond their own sizes.
    pub(super) fn rounding_and_driver_cache(&self, device: u8) -> (u64, u64) {
        let mut ordered_bytes = 0;
        let plain = self.blocks.select(|address, block| {
            let is_here = block.family == Family::Linear && is_on_card(self.kind_of(block.charge), device);
            let is_ordered = block.owner == Owner::Process;
            ordered_bytes += if is_here && is_ordered { block.charge.bytes } else { 0 };
            (is_here && !is_ordered).then_some((address, block.charge.bytes))
        });
        (wiping_after(|| space::rounding_bytes(plain)), self.driver_pools.bytes(device).saturating_sub(ordered_bytes))
    }

    /// Samples every card and the uses of blocks, unless the program's work is over and the last sample is the one to keep.
    pub fn sample_cards(&self) {
        if !self.is_work_over() {
            self.sample_cards_alone();
            self.sample_uses_before_shutdown();
            self.store_shapes();
        }
    }

    fn is_work_over(&self) -> bool {
        self.has_python_ended()
            || self.are_cards_closed()
            || self.cards.torn_down_at.load(Relaxed) == self.writer.clock() + 1
    }

    fn sample_cards_alone(&self) {
        for device in self.devices() {
            let note = Note::Card(self.sample(device));
            self.writer.add_note_to(&mut self.cards.latest.entry(device).or_default(), &note);
        }
    }

    /// Samples within the time budgets, so that a process that is killed still leaves a recent sample.
    pub fn sample_cards_if_cheap(&self) {
        if !self.is_work_over() {
            self.cards.periodic.spend(&self.writer, || self.sample_cards_alone());
            self.uses.budget.spend(&self.writer, || self.sample_uses_before_shutdown());
            self.store_shapes_if_cheap();
        }
    }

    /// Samples before a context ends, since a program's work usually ends with its context.
    pub fn sample_cards_before_teardown(&self) {
        self.cards.at_teardown.spend(&self.writer, || self.sample_cards());
    }

    /// Ends all queries to NVML.
    pub fn close_cards(&self) {
        self.cards.is_closed.store(true, Relaxed);
    }

    pub fn are_cards_closed(&self) -> bool {
        self.cards.is_closed.load(Relaxed)
    }

    /// Keeps the last sample until the program allocates again.
    pub fn note_teardown(&self) {
        self.cards.torn_down_at.store(self.writer.clock() + 1, Relaxed);
    }
}
