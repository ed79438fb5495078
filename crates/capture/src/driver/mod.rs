//! gpuleak's own queries to the driver. They never load the driver, and any call may be missing from an old one.
//!
//! Functions are found by exact exported name, because `cuGetProcAddress` changes some signatures with the version.
//! All of these are harmless during a graph capture, and none touches the runtime's last error.

mod location;
pub mod textures;

pub use location::{Location, MemLocation, PoolProperties};

use crate::sys::lookup::Library;
use gpuleak_recording::Memory;
use gpuleak_recording::notes::Device;
use once_cell::race::{OnceBox, OnceNonZeroUsize};
use std::ffi::{CStr, c_char};
use std::num::NonZeroUsize;
use std::ops::Range;

/// A `CUresult` or `cudaError_t`. The two agree on the values below.
pub type Status = i32;
pub const SUCCESS: Status = 0;
pub const OUT_OF_MEMORY: Status = 2;

static DRIVER: OnceBox<Library> = OnceBox::new();

/// Keeps the driver loaded, if it is. The runtime unloads it when start-up fails, which would leave us dangling.
pub fn pin() {
    let find = || Library::loaded(c"libcuda.so.1").or_else(|| Library::loaded(c"libcuda.so"));
    let _ = DRIVER.get_or_try_init(|| find().map(Box::new).ok_or(()));
}

pub fn symbol(name: &CStr) -> Option<usize> {
    DRIVER.get()?.symbol(name)
}

/// Calls a driver function. Gives its result, if it exists.
macro_rules! status_of {
    ($name:literal($($argument:expr => $type:ty),*)) => {{
        static ADDRESS: OnceNonZeroUsize = OnceNonZeroUsize::new();
        const MISSING: NonZeroUsize = NonZeroUsize::MIN;
        let find = || symbol($name).and_then(NonZeroUsize::new).unwrap_or(MISSING);
        let address = DRIVER.get().map(|_| ADDRESS.get_or_init(find)).filter(|&address| address != MISSING);
        address.map(|address| {
            // SAFETY: the types are the function's documented signature, and the pointers come from references.
            unsafe {
                std::mem::transmute::<NonZeroUsize, unsafe extern "C" fn($($type),*) -> Status>(address)($($argument),*)
            }
        })
    }};
}

/// Like `status_of!`, but gives `Some(())` if the call succeeds.
macro_rules! ask {
    ($($call:tt)*) => {
        (status_of!($($call)*) == Some(SUCCESS)).then_some(())
    };
}

/// Whether a tool would report our failed calls as the program's errors. Listing [`parameters`] always ends in one.
pub fn are_failures_reported() -> bool {
    let is_tools = |name: &str| name == "CUDA_LOG_FILE" || name.starts_with("NV_SANITIZER_");
    std::env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_tools))
}

/// The bytes that each of a kernel's parameters takes. None before CUDA 12.4. A handle is a kernel or a function, and only
/// one of the two calls takes it.
pub fn parameters(kernel: u64) -> Option<Vec<Range<usize>>> {
    const PAST_THE_LAST: Status = 1;
    const MAX_PARAMETERS: usize = 4096;
    let of_function = |index: usize, offset: &mut usize, bytes: &mut usize| status_of!(c"cuFuncGetParamInfo"(kernel => u64, index => usize, offset => *mut usize, bytes => *mut usize));
    let of_kernel = |index: usize, offset: &mut usize, bytes: &mut usize| status_of!(c"cuKernelGetParamInfo"(kernel => u64, index => usize, offset => *mut usize, bytes => *mut usize));
    let list = |ask: &dyn Fn(usize, &mut usize, &mut usize) -> Option<Status>| {
        let (mut sizes, mut offset, mut bytes) = (Vec::new(), 0, 0);
        loop {
            match ask(sizes.len(), &mut offset, &mut bytes)? {
                SUCCESS if sizes.len() < MAX_PARAMETERS => sizes.push(offset..offset + bytes),
                status => return (status == PAST_THE_LAST).then_some(sizes),
            }
        }
    };
    match list(&of_function) {
        Some(sizes) if !sizes.is_empty() => Some(sizes),
        none => list(&of_kernel).or(none),
    }
}

pub fn resolve(name: &CStr, version: i32, flags: u64) -> Option<usize> {
    let mut target = 0;
    ask!(c"cuGetProcAddress"(name.as_ptr() => *const c_char, &mut target => *mut usize, version => i32, flags => u64))?;
    Some(target)
}

pub fn current_device() -> Option<u8> {
    let mut device = 0;
    ask!(c"cuCtxGetDevice"(&mut device => *mut i32))?;
    device.try_into().ok()
}

pub fn current_context() -> Option<u64> {
    let mut handle = 0;
    ask!(c"cuCtxGetCurrent"(&mut handle => *mut u64))?;
    Some(handle)
}

pub fn device_of(address: u64) -> Option<u8> {
    const DEVICE_ORDINAL: i32 = 9;
    let mut device = -1;
    ask!(c"cuPointerGetAttribute"(&mut device => *mut i32, DEVICE_ORDINAL => i32, address => u64))?;
    device.try_into().ok()
}

/// Whether `address` is on a card, as managed memory counts. This form of the query does not fail for host memory.
pub fn is_device_memory(address: u64) -> bool {
    const MEMORY_TYPE: i32 = 2;
    const DEVICE: u32 = 2;
    let mut kind = 0;
    let answers = [&raw mut kind];
    ask!(c"cuPointerGetAttributes"(1 => u32, &MEMORY_TYPE => *const i32, answers.as_ptr() => *const *mut u32, address => u64));
    kind == DEVICE
}

/// A block that the driver knows of.
pub struct Block {
    pub range: Range<u64>,
    pub device: u8,
    pub memory: Memory,
}

/// The block on a card or in managed memory that `address` lies in. It needs no context.
pub fn block_at(address: u64) -> Option<Block> {
    /// The type of memory, whether it is managed, the device, and the block's start and size.
    const QUESTIONS: [i32; 5] = [2, 8, 9, 11, 12];
    const DEVICE: u64 = 2;
    // Start from zeros, since some attributes fill only the low half of a word.
    let mut answers = [0u64; 5];
    let places = answers.each_mut().map(std::ptr::from_mut);
    ask!(c"cuPointerGetAttributes"(5 => u32, QUESTIONS.as_ptr() => *const i32, places.as_ptr() => *const *mut u64, address => u64))?;
    let [kind, is_managed, device, start, bytes] = answers;
    let memory = if is_managed != 0 { Memory::Managed } else { Memory::Device };
    let block = Block { range: start..start.checked_add(bytes)?, device: device.try_into().ok()?, memory };
    Some(block).filter(|block| (kind == DEVICE || is_managed != 0) && block.range.contains(&address))
}

/// The devices that the process has probably used. Empty if it has not started CUDA.
pub fn devices_in_use() -> Vec<u8> {
    let states: Vec<_> = (0..u8::MAX).map_while(is_primary_context_active).collect();
    // The driver shows only primary contexts, but with one device any other context must be on that one.
    (0..).zip(&states).filter(|&(_, &is_active)| is_active || states.len() == 1).map(|(device, _)| device).collect()
}

pub fn is_capturing(stream: usize) -> bool {
    let mut state = 0;
    ask!(c"cuStreamIsCapturing"(stream => usize, &mut state => *mut i32)).is_some() && state != 0
}

pub fn is_primary_context_active(device: u8) -> Option<bool> {
    let (mut flags, mut active) = (0, 0);
    ask!(c"cuDevicePrimaryCtxGetState"(device.into() => i32, &mut flags => *mut u32, &mut active => *mut i32))?;
    Some(active != 0)
}

/// The free memory on `device`, if that is the current one.
pub fn free_bytes(device: u8) -> Option<u64> {
    let (mut free, mut total) = (0, 0);
    current_device().filter(|&current| current == device)?;
    ask!(c"cuMemGetInfo_v2"(&mut free => *mut u64, &mut total => *mut u64))?;
    Some(free)
}

/// The size of `device`, if its memory is the host's own. It needs no context.
pub fn integrated_bytes(device: u8) -> Option<u64> {
    const INTEGRATED: i32 = 18;
    let (device, mut is_integrated, mut total) = (i32::from(device), 0, 0);
    ask!(c"cuDeviceGetAttribute"(&mut is_integrated => *mut i32, INTEGRATED => i32, device => i32))?;
    ask!(c"cuDeviceTotalMem_v2"(&mut total => *mut u64, device => i32))?;
    (is_integrated != 0).then_some(total)
}

/// Page-locked host memory that every context's kernels reach at the same address.
pub fn allocate_on_host(bytes: u64) -> Option<u64> {
    const PORTABLE_AND_MAPPED: u32 = 3;
    let mut address = 0;
    ask!(c"cuMemHostAlloc"(&mut address => *mut u64, bytes => u64, PORTABLE_AND_MAPPED => u32))?;
    Some(address)
}

/// Frees lent host memory. It waits for the kernels first, as freeing the card's memory does.
pub fn free_on_host(address: u64) -> Option<Status> {
    status_of!(c"cuCtxSynchronize"());
    status_of!(c"cuMemFreeHost"(address => u64))
}

/// A handle of host memory, which can be mapped among a card's. It takes CUDA 12.2, which wants one NUMA node named.
pub fn create_on_host(bytes: u64) -> Option<u64> {
    const PINNED: i32 = 1;
    const NUMA_NODE: i32 = 3;
    const NEAREST_NODE: i32 = 134;
    let (device, mut nearest) = (current_device()?, 0);
    ask!(c"cuDeviceGetAttribute"(&mut nearest => *mut i32, NEAREST_NODE => i32, device.into() => i32));
    let mut nodes = gpuleak_linux::host::memory_nodes();
    nodes.sort_by_key(|&node| node != nearest);
    nodes.into_iter().find_map(|node| {
        // `CUmemAllocationProp`: the type, the kinds of handle to export, the location, and then what may be left empty.
        let (properties, mut handle) = ([PINNED, 0, NUMA_NODE, node, 0, 0, 0, 0], 0);
        ask!(c"cuMemCreate"(&mut handle => *mut u64, bytes => u64, &properties => *const [i32; 8], 0 => u64))?;
        Some(handle)
    })
}

/// A device's UUID as NVML spells it. Only `cuDeviceGetUuid_v2` tells a MIG instance from its card.
fn uuid_of(device: i32) -> Option<String> {
    let (mut card, mut instance) = ([0u8; 16], [0u8; 16]);
    ask!(c"cuDeviceGetUuid"(card.as_mut_ptr() => *mut u8, device => i32))?;
    let is_mig =
        ask!(c"cuDeviceGetUuid_v2"(instance.as_mut_ptr() => *mut u8, device => i32)).is_some() && instance != card;
    let (kind, uuid) = if is_mig { ("MIG", instance) } else { ("GPU", card) };
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    Some(format!("{kind}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]))
}

pub fn describe(index: u8) -> Device {
    let (device, mut name, mut total) = (i32::from(index), [0u8; 128], 0);
    let has_name = ask!(c"cuDeviceGetName"(name.as_mut_ptr() => *mut u8, 127 => i32, device => i32));
    let has_total = ask!(c"cuDeviceTotalMem_v2"(&mut total => *mut u64, device => i32));
    Device {
        index,
        uuid: uuid_of(device),
        name: has_name.and_then(|()| Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())),
        total_bytes: has_total.map(|()| total),
    }
}

/// The whole block that `address` lies in.
pub fn range_of(address: u64) -> Option<Range<u64>> {
    let (mut base, mut bytes) = (0, 0);
    ask!(c"cuMemGetAddressRange_v2"(&mut base => *mut u64, &mut bytes => *mut u64, address => u64))?;
    Some(base..base + bytes)
}

/// What the driver holds for the graphs' allocations on `device`.
pub fn graph_pool_bytes(device: u8) -> Option<u64> {
    const RESERVED_NOW: i32 = 2;
    let mut bytes = 0;
    outside_capture(
        || ask!(c"cuDeviceGetGraphMemAttribute"(device.into() => i32, RESERVED_NOW => i32, &mut bytes => *mut u64)),
    )?;
    Some(bytes)
}

/// What the driver holds for a stream-ordered pool.
pub fn pool_bytes(pool: u64) -> Option<u64> {
    const RESERVED_NOW: i32 = 5;
    let mut bytes = 0;
    outside_capture(|| ask!(c"cuMemPoolGetAttribute"(pool => u64, RESERVED_NOW => i32, &mut bytes => *mut u64)))?;
    Some(bytes)
}

pub fn default_pool(device: u8) -> Option<u64> {
    let mut pool = 0;
    outside_capture(|| ask!(c"cuDeviceGetDefaultMemPool"(&mut pool => *mut u64, device.into() => i32)))?;
    Some(pool)
}

/// Asking about a pool ruins a capture that any thread has begun, unless the asking thread's mode is relaxed.
fn outside_capture(question: impl FnOnce() -> Option<()>) -> Option<()> {
    const RELAXED: i32 = 2;
    let exchange = |mode: &mut i32| ask!(c"cuThreadExchangeStreamCaptureMode"(mode => *mut i32));
    let mut mode = RELAXED;
    exchange(&mut mode)?;
    let answer = question();
    exchange(&mut mode);
    answer
}

/// A node that allocates or frees.
pub enum MemoryNode {
    Allocates { address: u64, bytes: u64, properties: PoolProperties },
    Frees(u64),
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
struct AllocationNode {
    properties: PoolProperties,
    other_properties_and_access: [u64; 11],
    bytes: u64,
    address: u64,
}

fn nodes_of(graph: u64) -> Option<Vec<u64>> {
    let list = |nodes: *mut u64, count: &mut usize| ask!(c"cuGraphGetNodes"(graph => u64, nodes => *mut u64, count => *mut usize));
    let mut count = 0;
    list(std::ptr::null_mut(), &mut count).filter(|()| count > 0)?;
    let mut nodes = vec![0; count];
    list(nodes.as_mut_ptr(), &mut count)?;
    Some(nodes)
}

/// The memory nodes of a graph, and of the child graphs that were moved into it.
pub fn memory_nodes(graph: u64) -> Vec<MemoryNode> {
    const CHILD_GRAPH: i32 = 4;
    const ALLOCATES: i32 = 10;
    const FREES: i32 = 11;
    let describe = |node: u64| {
        let (mut kind, mut found, mut child) = (0, AllocationNode::default(), 0);
        ask!(c"cuGraphNodeGetType"(node => u64, &mut kind => *mut i32))?;
        match kind {
            CHILD_GRAPH => ask!(c"cuGraphChildGraphNodeGetGraph"(node => u64, &mut child => *mut u64))
                .map(|()| memory_nodes(child)),
            ALLOCATES => {
                ask!(c"cuGraphMemAllocNodeGetParams"(node => u64, &mut found => *mut AllocationNode))?;
                let AllocationNode { address, bytes, properties, .. } = found;
                Some(vec![MemoryNode::Allocates { address, bytes, properties }])
            }
            FREES => ask!(c"cuGraphMemFreeNodeGetParams"(node => u64, &mut found.address => *mut u64))
                .map(|()| vec![MemoryNode::Frees(found.address)]),
            _ => None,
        }
    };
    nodes_of(graph).into_iter().flatten().filter_map(describe).flatten().collect()
}
