//! Calls that give the program a block.

use super::{OUT_OF_MEMORY, Real, SUCCESS, Status, driver, runtime};
use crate::loader::entry::{Entry, Provider};
use crate::loader::{Call, Out};
use crate::recorder::{self, CudaRequest, Recorder};
use crate::thread;
use gpuleak_ledger::{Block, Family, Owner};
use gpuleak_recording::Memory;

/// An allocation type.
const MANAGED: i32 = 2;
/// A location type.
const DEVICE: i32 = 1;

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

/// How `CUmemPoolProps` and `CUmemAllocationProp` both start.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PoolProperties {
    allocation_type: i32,
    handle_types: i32,
    location: MemLocation,
}

/// `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MemLocation {
    kind: i32,
    id: i32,
}

/// Where memory lies.
#[derive(Clone, Copy)]
pub struct Location {
    pub memory: Memory,
    pub device: Option<u8>,
}

impl Location {
    pub fn of(properties: PoolProperties) -> Self {
        const HOST: std::ops::RangeInclusive<i32> = 2..=4;
        /// A part of a device. The id has the device in its low byte, and the part in the next.
        const LOCALITY_DOMAIN: i32 = 6;
        let MemLocation { kind, id } = properties.location;
        let memory = match properties.allocation_type {
            MANAGED => Memory::Managed,
            _ if HOST.contains(&kind) => Memory::Pinned,
            _ => Memory::Device,
        };
        let device = match kind {
            DEVICE => u8::try_from(id).ok(),
            LOCALITY_DOMAIN => Some(id as u8),
            _ => None,
        };
        Self { memory, device }
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Plain,
    Managed,
    Pinned,
    Registered,
    Array,
    /// Stream-ordered, from the given pool or else from that of the stream's device.
    Ordered(Stream, Option<u64>),
}

impl Kind {
    fn family(self) -> Family {
        match self {
            Self::Pinned => Family::Pinned,
            Self::Registered => Family::Registered,
            Self::Array => Family::Array,
            Self::Plain | Self::Managed | Self::Ordered(..) => Family::Linear,
        }
    }

    fn location(self, recorder: &Recorder, address: u64, current_device: impl FnOnce() -> Option<u8>) -> Location {
        let memory = match self {
            Self::Plain | Self::Array => Memory::Device,
            Self::Managed => Memory::Managed,
            Self::Pinned | Self::Registered => Memory::Pinned,
            Self::Ordered(_, pool) => {
                let of_pool = pool.and_then(|pool| recorder.cuda_pools.get(&pool).map(|entry| *entry));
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
    allocate(
        call,
        Kind::Plain,
        || width.saturating_mul(rows),
        || {
            let (address, pitch) = address_and_pitch();
            (address, pitch.saturating_mul(rows))
        },
    )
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
        recorder::starting(|recorder| record(recorder, entry, target, kind, asked_bytes(), granted));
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
    if matches!(kind, Kind::Ordered(stream, _) if stream.is_capturing()) {
        // The call only adds a node; the block comes with the graph's launch.
        return;
    }
    let is_ordered = matches!(kind, Kind::Ordered(..));
    let Location { memory, device } = kind.location(recorder, address, || current_device(entry, target));
    let request = CudaRequest { call: entry.name(), memory, device, is_ordered, bytes };
    if granted.is_none() {
        return recorder.cuda_refused(&request);
    }
    if is_ordered {
        recorder.graphs.note_driver_pools();
    }
    let owner = if is_ordered { Owner::Process } else { recorder.contexts.owner(driver::current_context, device) };
    let block = Block { charge: recorder.cuda_allocated(&request), family: kind.family(), owner };
    recorder.insert_block(address, block);
}

pub fn create_pool(call: Call<impl Real>, out: Out<u64>, properties: Out<PoolProperties>) -> Status {
    super::on_success(call, |recorder| {
        recorder.cuda_pools.insert(out.get(), Location::of(properties.get()));
    })
}

/// From CUDA 13 on, the host and managed memory have default pools too.
pub fn get_pool(call: Call<impl Real>, out: Out<u64>, location: Out<MemLocation>, allocation_type: i32) -> Status {
    super::on_success(call, |recorder| {
        let properties = PoolProperties { allocation_type, handle_types: 0, location: location.get() };
        // A device's own default pool is counted without an entry, and must not count twice.
        if properties.location.kind != DEVICE || allocation_type == MANAGED {
            recorder.cuda_pools.insert(out.get(), Location::of(properties));
        }
    })
}

/// The pool's live blocks stay until they are freed.
pub fn destroy_pool(call: Call<impl Real>, pool: u64) -> Status {
    let taken = recorder::if_started(|recorder| recorder.cuda_pools.remove(&pool)).flatten();
    let status = call.forward();
    if let Some((pool, location)) = taken.filter(|_| status != SUCCESS) {
        recorder::if_started(|recorder| recorder.cuda_pools.insert(pool, location));
    }
    status
}
