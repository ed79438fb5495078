//! Memory that no allocation call explains: contexts, kernels, streams and limits. The driver takes all of it inside a
//! few rare calls, so measuring the card around those gives it a line too.

use super::{Budget, Recorder};
use crate::driver;
use gpuleak_ledger::{Map, Owner};
use gpuleak_recording::notes::Usage;
use gpuleak_recording::{RecordId, Role};

/// Enough for one disturbed reading and two that agree. The program's thread waits for each.
const MOST_READINGS: usize = 3;

#[derive(Default)]
pub struct Overheads {
    taken: Map<(u8, Owner, RecordId), i64>,
    /// For each device, how far NVML's figure for this process was above its blocks at the last measurement.
    beyond_blocks: Map<u8, i64>,
    /// For each device, how many calls are being measured now.
    running: Map<u8, u32>,
    /// Devices on which a measurement could not be checked against NVML.
    estimated: Map<u8, ()>,
    /// Devices on which other processes have been seen.
    shared: Map<u8, ()>,
    /// The time budget for asking NVML before a call.
    readings: Budget<1000, 2>,
}

impl Overheads {
    /// What each site took on `device`, and whether that is only an estimate.
    pub fn of(&self, device: u8) -> (Vec<(RecordId, i64)>, bool) {
        let taken =
            self.taken.iter().filter(|entry| entry.key().0 == device).map(|entry| (entry.key().2, *entry.value()));
        (taken.collect(), self.estimated.contains_key(&device))
    }

    pub fn end_context(&self, ended: Owner) {
        self.taken.retain(|&(device, owner, _), bytes| {
            self.beyond_blocks.entry(device).and_modify(|beyond| *beyond -= if owner == ended { *bytes } else { 0 });
            owner != ended
        });
    }

    fn add(&self, recorder: &Recorder, call: &'static str, device: u8, owner: Owner, bytes: i64) {
        if bytes != 0 {
            *self.taken.entry((device, owner, recorder.call_site(Role::Call, Some(device), call))).or_default() +=
                bytes;
        }
    }

    fn read_beyond_blocks(&self, recorder: &Recorder, device: u8) -> Option<i64> {
        let usage = recorder.usage(device)?;
        if usage.own_bytes.is_some() && !usage.others.is_empty() {
            self.shared.insert(device, ());
        }
        let (own_bytes, (rounding_bytes, cache_bytes)) = (usage.own_bytes?, recorder.rounding_and_driver_cache(device));
        Some(own_bytes as i64 - (recorder.writer.cuda_bytes(device) + rounding_bytes + cache_bytes) as i64)
    }

    /// Reads NVML's figure beyond the blocks until two readings agree.
    fn confirmed_beyond_blocks(&self, recorder: &Recorder, device: u8) -> Option<i64> {
        let mut beyond = self.beyond_blocks.get(&device).map_or(0, |bytes| *bytes);
        // A block that another thread takes or frees during a reading looks like a change, but only in that reading.
        for _ in 0..MOST_READINGS {
            let previous = std::mem::replace(&mut beyond, self.read_beyond_blocks(recorder, device)?);
            if beyond == previous {
                break;
            }
        }
        Some(beyond)
    }

    /// How much this process's own use has moved, apart from its blocks, since this was last asked.
    fn own_change(&self, recorder: &Recorder, device: u8) -> Option<i64> {
        let beyond = self.confirmed_beyond_blocks(recorder, device)?;
        Some(beyond - self.beyond_blocks.insert(device, beyond).unwrap_or(0))
    }

    /// Like [`Self::own_change`], for a call that is being measured. If another thread's call is too, this takes only
    /// the part within `shown_bytes`, and leaves the rest for that call.
    fn own_change_beside_others(&self, recorder: &Recorder, device: u8, shown_bytes: i64) -> Option<i64> {
        let beyond = self.confirmed_beyond_blocks(recorder, device)?;
        let is_alone = self.running.get(&device).is_none_or(|calls| *calls <= 1);
        let mut last = self.beyond_blocks.entry(device).or_default();
        let change = if is_alone { beyond - *last } else { within(beyond - *last, shown_bytes) };
        *last += change;
        Some(change)
    }
}

/// The part of `change` that lies between 0 and `limit`.
fn within(change: i64, limit: i64) -> i64 {
    change.clamp(limit.min(0), limit.max(0))
}

/// The card's free memory, corrected for this process's blocks, which other threads may allocate meanwhile.
fn free_besides_blocks(recorder: &Recorder, device: u8) -> Option<i64> {
    let graphs = recorder.driver_pools.are_used().then(|| driver::graph_pool_bytes(device)).flatten().unwrap_or(0);
    Some((driver::free_bytes(device)? + graphs + recorder.writer.cuda_bytes(device)) as i64)
}

/// The card, before a call that may take memory from it.
pub struct Before {
    device: u8,
    free_bytes: Option<i64>,
    /// NVML was asked before the call too.
    is_bracketed: bool,
}

impl Recorder {
    /// A result must be handed to [`Self::measure_after`].
    pub fn measure_before(&self) -> Option<Before> {
        let (device, overheads) = (driver::current_device()?, &self.overheads);
        *overheads.running.entry(device).or_default() += 1;
        // The card's free memory is quick to read but moves with other processes, so on a shared card ask NVML too.
        let forget_older = || overheads.own_change_beside_others(self, device, 0);
        let is_bracketed = overheads.shared.contains_key(&device)
            && overheads.readings.spend(&self.writer, forget_older).flatten().is_some();
        Some(Before { device, free_bytes: free_besides_blocks(self, device), is_bracketed })
    }

    pub fn measure_after(&self, call: &'static str, before: Before) {
        self.count_change(call, &before);
        self.overheads.running.entry(before.device).and_modify(|calls| *calls = calls.saturating_sub(1));
    }

    fn count_change(&self, call: &'static str, &Before { device, free_bytes, is_bracketed }: &Before) {
        let on_card = free_bytes.and_then(|before| Some(before - free_besides_blocks(self, device)?));
        let Some(on_card) = on_card.filter(|&bytes| bytes != 0) else { return };
        // Without a reading before, NVML's change may be older than this call, so cap it at the card's own change.
        let of_this_call = |own: i64| if is_bracketed { own } else { within(own, on_card) };
        let bytes = self.overheads.own_change_beside_others(self, device, on_card).map(of_this_call);
        if bytes.is_none() {
            self.overheads.estimated.insert(device, ());
        }
        let owner = self.contexts.owner(driver::current_context, Some(device));
        self.overheads.add(self, call, device, owner, bytes.unwrap_or(on_card));
    }

    /// Only NVML can measure a new context, since the driver answers nothing without one.
    pub fn measure_before_context(&self, device: u8) -> Option<Usage> {
        self.note_device(Some(device));
        self.overheads.own_change(self, device);
        self.usage(device)
    }

    pub fn measure_context(&self, call: &'static str, device: u8, owner: Owner, before: Option<Usage>) {
        self.note_device(Some(device));
        let on_card = || {
            self.overheads.estimated.insert(device, ());
            Some(self.usage(device)?.used_bytes.saturating_sub(before?.used_bytes) as i64)
        };
        let bytes = self.overheads.own_change(self, device).or_else(on_card).unwrap_or(0);
        self.overheads.add(self, call, device, owner, bytes);
    }
}
