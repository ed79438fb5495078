//! Memory that no allocation call explains: contexts, kernels, streams and limits. The driver takes all of it inside a
//! few rare calls, so measuring the card around those gives it a line too.

use super::{OUT_OF_MEMORY, Real, SUCCESS, Status, driver};
use crate::loader::Call;
use crate::recorder::{self, Budget, Recorder};
use crate::thread;
use gpuleak_ledger::{Map, Memo, Owner};
use gpuleak_linux::hint::rarely;
use gpuleak_recording::{RecordId, Role};
use std::ffi::{CStr, c_char};
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Launches reach the recording in batches of this many, so that threads do not fight over the counter.
const LAUNCH_BATCH: u32 = 8;

/// Changes when handles may have been reused.
static UNLOADS: AtomicU64 = AtomicU64::new(0);
/// The latest hashes found in `Overheads::measured`. The way there is a chain of loads, each of which misses the cache.
static RECENTLY_USED: [AtomicU64; 2048] = [const { AtomicU64::new(0) }; _];

pub struct Overheads {
    /// The kernels and other handles whose first use has been measured.
    measured: Memo,
    taken: Map<(u8, Owner, RecordId), i64>,
    /// For each device, how far NVML's figure for this process was above its blocks at the last measurement.
    beyond_blocks: Map<u8, i64>,
    /// Devices on which a measurement could not be checked against NVML.
    estimated: Map<u8, ()>,
    /// Devices on which other processes have been seen.
    shared: Map<u8, ()>,
    /// For the readings before a call.
    readings: Budget,
}

impl Default for Overheads {
    fn default() -> Self {
        Self {
            measured: Memo::new(16),
            taken: Map::default(),
            beyond_blocks: Map::default(),
            estimated: Map::default(),
            shared: Map::default(),
            readings: Budget::new(1000, 2),
        }
    }
}

impl Overheads {
    /// What each site took on `device`, and whether that is only an estimate.
    pub fn of(&self, device: u8) -> (Vec<(RecordId, i64)>, bool) {
        let taken =
            self.taken.iter().filter(|entry| entry.key().0 == device).map(|entry| (entry.key().2, *entry.value()));
        (taken.collect(), self.estimated.contains_key(&device))
    }

    pub fn end_context(&self, ended: Owner) {
        UNLOADS.fetch_add(1, Relaxed);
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

    /// How much this process's own use has moved, apart from its blocks, since this was last asked.
    fn own_change(&self, recorder: &Recorder, device: u8) -> Option<i64> {
        let usage = recorder.usage(device)?;
        if usage.own_bytes.is_some() && !usage.others.is_empty() {
            self.shared.insert(device, ());
        }
        let beyond = usage.own_bytes? as i64 - blocks_bytes(recorder, device) - recorder.slack_bytes(device) as i64;
        Some(beyond - self.beyond_blocks.insert(device, beyond).unwrap_or(0))
    }
}

fn blocks_bytes(recorder: &Recorder, device: u8) -> i64 {
    recorder.writer.cuda_bytes(device) as i64
}

/// The card's free memory, corrected for this process's blocks, which other threads may allocate meanwhile.
fn free_besides_blocks(recorder: &Recorder, device: u8) -> Option<i64> {
    let graphs = recorder.graphs.uses_driver_pools().then(|| driver::graph_pool_bytes(device)).flatten().unwrap_or(0);
    Some((driver::free_bytes(device)? + graphs) as i64 + blocks_bytes(recorder, device))
}

#[cold]
fn note_refused(call: &'static str) {
    recorder::if_started(|recorder| recorder.call_refused(call, driver::current_device()));
}

/// The card, before a call that may take memory from it.
struct Before {
    device: u8,
    free_bytes: i64,
    /// NVML was asked too.
    is_bracketed: bool,
}

#[cold]
fn measure_before() -> Option<Before> {
    recorder::if_started(|recorder| {
        let (device, overheads) = (driver::current_device()?, &recorder.overheads);
        // The card's figure is quick but moves with other processes, so beside those NVML is asked before as well.
        let read_nvml = || overheads.readings.spend(&recorder.writer, || overheads.own_change(recorder, device))?;
        let is_bracketed = overheads.shared.contains_key(&device) && read_nvml().is_some();
        Some(Before { device, free_bytes: free_besides_blocks(recorder, device)?, is_bracketed })
    })?
}

#[cold]
fn measure_after(call: &'static str, Before { device, free_bytes, is_bracketed }: Before) {
    recorder::if_started(|recorder| {
        let on_card = Some(free_bytes - free_besides_blocks(recorder, device)?).filter(|&bytes| bytes != 0)?;
        // Otherwise NVML's change may be older than this call, and only as much as the card's own is put down to it.
        let of_this_call = |own: i64| if is_bracketed { own } else { own.clamp(on_card.min(0), on_card.max(0)) };
        let overheads = &recorder.overheads;
        let bytes = overheads.own_change(recorder, device).map(of_this_call);
        if bytes.is_none() {
            overheads.estimated.insert(device, ());
        }
        let owner = recorder.contexts.owner(driver::current_context, Some(device));
        overheads.add(recorder, call, device, owner, bytes.unwrap_or(on_card));
        Some(())
    });
}

/// `call` goes to no other function, so its arguments need not be copied to memory.
#[inline(always)]
fn measure_if(is_wanted: bool, call: Call<impl Real>) -> Status {
    let (entry, before) = (call.entry, if is_wanted { measure_before() } else { None });
    let status = call.forward();
    if let Some(before) = before {
        measure_after(entry.name(), before);
    }
    if status == OUT_OF_MEMORY {
        note_refused(entry.name());
    }
    status
}

/// Measures the card around a call.
pub fn measure(call: Call<impl Real>) -> Status {
    measure_if(true, call)
}

pub fn unload(call: Call<impl Real>) -> Status {
    UNLOADS.fetch_add(1, Relaxed);
    measure(call)
}

#[cold]
fn is_new(hash: u64, recent: &AtomicU64) -> bool {
    let Some(Recorder { overheads, .. }) = recorder::recording() else { return false };
    recent.store(hash, Relaxed);
    let is_new = overheads.measured.get(hash).is_none();
    if is_new {
        overheads.measured.insert(hash, 1);
    }
    is_new
}

/// Measures a frequent call only the first time that it is made with `handle`.
#[inline(always)]
pub fn first_use(call: Call<impl Real>, handle: u64) -> Status {
    let entry = call.entry;
    let key = (handle, std::ptr::from_ref(entry) as usize, thread::current().context.get(), UNLOADS.load(Relaxed));
    let hash = foldhash::fast::FixedState::default().hash_one(key);
    let recent = &RECENTLY_USED[hash as usize % RECENTLY_USED.len()];
    measure_if(recent.load(Relaxed) != hash && is_new(hash, recent), call)
}

/// Some libraries look a kernel up again before every launch.
pub fn function_lookup(call: Call<impl Real>, module: u64, name: *const c_char) -> Status {
    // SAFETY: the driver is about to read it as a C string too.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    first_use(call, foldhash::fast::FixedState::default().hash_one((module, name)))
}

#[inline(always)]
pub fn launch(call: Call<impl Real>, handle: u64) -> Status {
    let launches = &thread::current().launches;
    launches.set(launches.get().wrapping_add(1));
    if rarely(launches.get().is_multiple_of(LAUNCH_BATCH))
        && let Some(recorder) = recorder::recording()
    {
        let _caught = crate::process::bus_errors::Caught::on(thread::current());
        recorder.writer.add_launches(LAUNCH_BATCH.into());
    }
    first_use(call, handle)
}

/// Only NVML can measure a new context, since the driver answers nothing without one.
pub fn create_context(call: Call<impl Real>, device: i32, created: impl FnOnce(&Recorder, u8) -> Owner) -> Status {
    let (name, Ok(device)) = (call.entry.name(), u8::try_from(device)) else { return call.forward() };
    // A call that is bound to fail, such as one before `cuInit`, is no use of CUDA.
    let before = driver::is_primary_context_active(device).and_then(|_| {
        recorder::starting(|recorder| {
            recorder.note_device(Some(device));
            recorder.overheads.own_change(recorder, device);
            recorder.usage(device)
        })?
    });
    let status = call.forward();
    match status {
        SUCCESS => recorder::starting(|recorder| {
            recorder.note_device(Some(device));
            let (overheads, owner) = (&recorder.overheads, created(recorder, device));
            let on_card = || {
                overheads.estimated.insert(device, ());
                Some(recorder.usage(device)?.used_bytes.saturating_sub(before?.used_bytes) as i64)
            };
            overheads.add(
                recorder,
                name,
                device,
                owner,
                overheads.own_change(recorder, device).or_else(on_card).unwrap_or(0),
            );
        }),
        OUT_OF_MEMORY => recorder::starting(|recorder| recorder.call_refused(name, Some(device))),
        _ => None,
    };
    status
}
