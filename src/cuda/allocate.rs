//! Calls that give the program a block.

use super::{Real, runtime};
use crate::pools;
use gpuleak_capture::driver::{self, Location, MemLocation, OUT_OF_MEMORY, PoolProperties, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Entry, Out, Provider};
use gpuleak_capture::process;
use gpuleak_capture::recorder::{self, CudaRequest, Recorder};
use gpuleak_capture::sys::thread;
use gpuleak_ledger::{Block, Family, Owner};
use gpuleak_linux::Uncancellable;
use gpuleak_recording::Memory;

/// A stream handle in which the default stream is spelled out.
#[derive(Clone, Copy)]
pub struct Stream(usize);

impl Stream {
    pub fn legacy(handle: usize) -> Self {
        Self(handle)
    }

    /// For the `_ptsz` calls, where stream 0 is the thread's own.
    pub fn per_thread(handle: usize) -> Self {
        const CU_STREAM_PER_THREAD: usize = 2;
        Self(if handle == 0 { CU_STREAM_PER_THREAD } else { handle })
    }

    pub fn is_capturing(self) -> bool {
        self.0 != 0 && driver::is_capturing(self.0)
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Plain,
    Managed,
    Pinned,
    Registered,
    Texture,
    /// Stream-ordered, from the given pool or else from that of the stream's device.
    Ordered(Stream, Option<u64>),
}

impl Kind {
    fn family(self) -> Family {
        match self {
            Self::Pinned => Family::Pinned,
            Self::Registered => Family::Registered,
            Self::Texture => Family::Texture,
            Self::Plain | Self::Managed | Self::Ordered(..) => Family::Linear,
        }
    }

    fn location(self, recorder: &Recorder, address: u64, current_device: impl FnOnce() -> Option<u8>) -> Location {
        let memory = match self {
            Self::Plain | Self::Texture => Memory::Device,
            Self::Managed => Memory::Managed,
            Self::Pinned | Self::Registered => Memory::Pinned,
            Self::Ordered(_, pool) => {
                let of_pool = pool.and_then(|pool| recorder.driver_pools.created.get(&pool).map(|entry| *entry));
                let device = || driver::device_of(address).or_else(current_device);
                return of_pool.unwrap_or_else(|| Location { memory: Memory::Device, device: device() });
            }
        };
        Location { memory, device: current_device() }
    }
}

/// The current device, as the library behind a hook sees it.
pub fn current_device(entry: &Entry, target: usize) -> Option<u8> {
    driver::current_device()
        .or_else(|| (entry.provider == Provider::Runtime).then(|| runtime::current_device(target))?)
}

pub fn block(call: Call<impl Real>, kind: Kind, out: Out<u64>, bytes: u64) -> Status {
    allocate(call, kind, || bytes, || (out.get(), bytes))
}

pub fn pitched(call: Call<impl Real>, width: u64, rows: u64, address_and_pitch: impl FnOnce() -> (u64, u64)) -> Status {
    let in_bytes = |(address, pitch): (u64, u64)| (address, pitch.saturating_mul(rows));
    allocate(call, Kind::Plain, || width.saturating_mul(rows), || in_bytes(address_and_pitch()))
}

pub fn registered(call: Call<impl Real>, address: u64, bytes: u64) -> Status {
    allocate(call, Kind::Registered, || bytes, || (address, bytes))
}

/// Forwards a call, and says whether it is the one to record: the innermost, if it succeeded or ran out of memory.
pub fn forward_innermost(call: Call<impl Real>) -> (Status, bool) {
    let calls = &thread::current().allocation_calls;
    let number = calls.get().wrapping_add(1);
    calls.set(number);
    let status = call.forward();
    (status, calls.get() == number && matches!(status, SUCCESS | OUT_OF_MEMORY))
}

/// The closures read the call's arguments, which is safe only once the driver has accepted them.
pub fn allocate(
    call: Call<impl Real>,
    kind: Kind,
    asked_bytes: impl FnOnce() -> u64,
    granted: impl FnOnce() -> (u64, u64),
) -> Status {
    let (entry, target) = (call.entry, call.target);
    let (status, is_ours) = forward_innermost(call);
    if is_ours {
        let granted = (status == SUCCESS).then(granted);
        process::starting_lightly(|recorder| record(recorder, entry, target, kind, asked_bytes(), granted));
    }
    status
}

fn record(
    recorder: &Recorder,
    entry: &'static Entry,
    target: usize,
    kind: Kind,
    asked_bytes: u64,
    granted: Option<(u64, u64)>,
) {
    let (address, bytes) = granted.unwrap_or((0, asked_bytes));
    if bytes == 0 {
        return;
    }
    // Describing a refusal, or asking the driver about stream-ordered memory, may reach a cancellation point.
    let _uncancellable = (granted.is_none() || matches!(kind, Kind::Ordered(..))).then(Uncancellable::new);
    if matches!(kind, Kind::Ordered(stream, _) if stream.is_capturing()) {
        // The call only adds a node; the block comes with the graph's launch.
        return;
    }
    let is_ordered = matches!(kind, Kind::Ordered(..));
    let Location { memory, device } = kind.location(recorder, address, || current_device(entry, target));
    let request = CudaRequest { classify: pools::claim, call: entry.name(), memory, device, is_ordered, bytes };
    if granted.is_none() {
        return recorder.cuda_refused(&request);
    }
    if is_ordered {
        recorder.driver_pools.note_use();
    }
    let owner = if is_ordered { Owner::Process } else { recorder.contexts.owner(driver::current_context, device) };
    let block = Block { charge: recorder.cuda_allocated(&request), family: kind.family(), owner };
    recorder.insert_block(address, block);
}

pub fn create_pool(call: Call<impl Real>, out: Out<u64>, properties: Out<PoolProperties>) -> Status {
    super::on_success(call, |recorder| {
        recorder.driver_pools.created.insert(out.get(), Location::of(properties.get()));
    })
}

/// From CUDA 13 on, the host and managed memory have default pools too.
pub fn get_pool(call: Call<impl Real>, out: Out<u64>, location: Out<MemLocation>, allocation_type: i32) -> Status {
    super::on_success(call, |recorder| {
        if let Some(location) = Location::of_default_pool(location.get(), allocation_type) {
            recorder.driver_pools.created.insert(out.get(), location);
        }
    })
}

/// The pool's live blocks stay until they are freed.
pub fn destroy_pool(call: Call<impl Real>, pool: u64) -> Status {
    let taken = recorder::if_started(|recorder| recorder.driver_pools.created.remove(&pool)).flatten();
    let status = call.forward();
    if let Some((pool, location)) = taken.filter(|_| status != SUCCESS) {
        recorder::if_started(|recorder| recorder.driver_pools.created.insert(pool, location));
    }
    status
}
