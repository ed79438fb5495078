//! Cheap signs that a walk or a leak check is due. The watched process never diagnoses; it only notices these.

use super::Recorder;
use gpuleak_recording::write::Counted;
use gpuleak_recording::{Layer, RecordId};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// A site triggers a walk when it first holds this many blocks, and each time that doubles.
const FIRST_PILE_BLOCKS: u64 = 8;
/// The peak triggers a walk from this size on, each time that it grows by a quarter.
const FIRST_PEAK_BYTES: u64 = 1 << 20;

/// Why a walk for holders is wanted.
#[derive(Clone, Copy)]
pub enum Reason {
    Peak,
    /// This site's live blocks have doubled, to so many.
    Pile(RecordId, u64),
    OutOfMemory,
    /// A report is about to be made.
    Report,
    /// Someone asks what holds all the memory, and what releasing each owner frees.
    Survey,
}

#[derive(Default)]
pub struct Alarms {
    next_peak_bytes: AtomicU64,
    /// Roughly how many new high-water marks the sites and the peak have set.
    pub high_water_marks: AtomicU64,
    has_grown: AtomicBool,
    /// A site has held more blocks than ever since the last walk.
    pub has_piled_up: AtomicBool,
    has_run_out: AtomicBool,
}

impl Alarms {
    #[inline]
    pub(super) fn allocated(&self, recorder: &Recorder, site: RecordId, bytes: u64, counted: Counted) {
        if counted.is_high_water_mark | (counted.peak_bytes != 0) {
            let is_same_step = counted.site_blocks > 0 && !counted.is_new_step;
            self.on_high_water_mark(recorder, site, bytes, [counted.site_blocks, counted.peak_bytes], is_same_step);
        }
    }

    #[cold]
    fn on_high_water_mark(
        &self,
        recorder: &Recorder,
        site: RecordId,
        bytes: u64,
        [site_blocks, peak_bytes]: [u64; 2],
        is_same_step: bool,
    ) {
        recorder.note_change();
        self.high_water_marks.store(self.high_water_marks.load(Relaxed) + 1, Relaxed);
        if recorder.writer.site_kind(site).is_some_and(|kind| kind.layer == Layer::PyTorch) {
            recorder.note_tensor(site, bytes, is_same_step);
        }
        if (site_blocks >= FIRST_PILE_BLOCKS || peak_bytes > 0) && !self.has_grown.load(Relaxed) {
            self.has_grown.store(true, Relaxed);
        }
        if site_blocks >= FIRST_PILE_BLOCKS {
            self.has_piled_up.store(true, Relaxed);
        }
        if site_blocks >= FIRST_PILE_BLOCKS && site_blocks.is_power_of_two() {
            (recorder.listeners.on_alarm)(recorder, Reason::Pile(site, site_blocks));
        } else if peak_bytes >= FIRST_PEAK_BYTES.max(self.next_peak_bytes.load(Relaxed)) {
            self.next_peak_bytes.store(peak_bytes + peak_bytes / 4, Relaxed);
            (recorder.listeners.on_alarm)(recorder, Reason::Peak);
        }
    }

    pub(super) fn ran_out(&self, recorder: &Recorder) {
        self.has_run_out.store(true, Relaxed);
        (recorder.listeners.on_alarm)(recorder, Reason::OutOfMemory);
    }

    pub fn has_run_out(&self) -> bool {
        self.has_run_out.load(Relaxed)
    }

    /// Like [`Self::has_run_out`], but clears the flag until memory runs out again.
    pub fn take_run_out(&self) -> bool {
        self.has_run_out.swap(false, Relaxed)
    }

    /// Whether a site or the peak has grown since the last time that this was asked.
    pub fn take_growth(&self) -> bool {
        self.has_grown.swap(false, Relaxed)
    }
}
