//! TensorFlow's BFC allocator. Host pools are of the same class, so only what lies in a device segment counts.

use super::needs::{Callers, Need};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, PerRecording, Recorder};
use gpuleak_capture::sys::lookup::{self, Library};
use gpuleak_capture::sys::modules;
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::{driver, python};
use gpuleak_ledger::Map;
use gpuleak_recording::{Layer, Memory, SiteKind};
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

// The class moved from `tensorflow::` to `tsl::` in 2.11. A mangled name fixes its arguments.
hooks! {
    linked;

    allocate "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"
        (allocator: usize, alignment: usize, bytes: u64, attributes: Out<u8>)
        => |call| on_allocate(call, allocator, bytes, Some(attributes));
    deallocate "_ZN3tsl12BFCAllocator13DeallocateRawEPv" (allocator: usize, address: u64)
        => |call| on_deallocate(call, address);

    old_allocate "_ZN10tensorflow12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"
        (allocator: usize, alignment: usize, bytes: u64, attributes: Out<u8>)
        => |call| on_allocate(call, allocator, bytes, Some(attributes));
    old_allocate_plain "_ZN10tensorflow12BFCAllocator11AllocateRawEmm" (allocator: usize, alignment: usize, bytes: u64)
        => |call| on_allocate(call, allocator, bytes, None);
    old_deallocate "_ZN10tensorflow12BFCAllocator13DeallocateRawEPv" (allocator: usize, address: u64)
        => |call| on_deallocate(call, address);
}

const LIBRARIES: &[&str] = &["libtensorflow", "_pywrap_tensorflow"];
const UNSEEN: &str = "This TensorFlow's tensors cannot be seen; its memory is blamed on the lines that grew its pool.";

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    static TENSORS: Need = Need::new(LIBRARIES, &[&allocate::ENTRY, &old_allocate::ENTRY], UNSEEN);
    if LIBRARIES.iter().any(|library| callers.include(library)) {
        TENSORS.note_if_unmet(recorder);
    }
}

static POOLS: PerRecording<DevicePools> = PerRecording::new();

/// The allocators that have handed out device memory.
#[derive(Default)]
struct DevicePools {
    kinds: Map<usize, SiteKind>,
    has_noted_missing_lines: AtomicBool,
}

type AllocatedSize = unsafe extern "C-unwind" fn(allocator: usize, address: u64) -> u64;

/// What differs between releases.
struct Abi {
    /// Where the library lies. A second TensorFlow in the process is not followed.
    library: std::ops::Range<usize>,
    allocated_size: Option<AllocatedSize>,
    /// The attributes start with `retry_on_failure` from 2.4, and with `no_retry_on_failure` before.
    flag_if_optional: u8,
}

impl Abi {
    /// The ABI of the library that holds `function`, if its arrays can be followed.
    fn of(function: usize) -> Option<&'static Self> {
        static ABI: OnceBox<Option<Abi>> = OnceBox::new();
        ABI.get_or_init(|| Box::new(Self::find(function))).as_ref().filter(|abi| abi.library.contains(&function))
    }

    #[cold]
    fn find(function: usize) -> Option<Self> {
        let _errno = gpuleak_capture::sys::SavedErrno::new();
        let library = Library::holding(function)?;
        let in_tsl = library.symbol(deallocate::ENTRY.symbol);
        let deallocate = in_tsl.or_else(|| library.symbol(old_deallocate::ENTRY.symbol))?;
        let range = modules::with_module_at(deallocate, |module| module.range())?;
        let symbol = |name: &CStr| library.symbol(name).filter(|address| range.contains(address));
        let (size, flag_if_optional) = if in_tsl.is_some() {
            (symbol(c"_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"), 0)
        } else {
            let size = symbol(c"_ZNK10tensorflow12BFCAllocator13AllocatedSizeEPKv")
                .or_else(|| symbol(c"_ZN10tensorflow12BFCAllocator13AllocatedSizeEPKv"));
            (size, u8::from(version()? < (2, 4)))
        };
        // SAFETY: the mangled names give this signature.
        let allocated_size = size.map(|address| unsafe { std::mem::transmute::<usize, AllocatedSize>(address) });
        Some(Self { library: range, allocated_size, flag_if_optional })
    }
}

fn version() -> Option<(u32, u32)> {
    let function = lookup::anywhere(c"TF_Version")?;
    // SAFETY: TensorFlow's C API documents that it takes nothing and returns a static string.
    let text = unsafe { CStr::from_ptr(std::mem::transmute::<usize, extern "C" fn() -> *const c_char>(function)()) };
    let mut numbers = text.to_str().ok()?.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

fn on_allocate(call: Call<impl FnOnce() -> usize>, allocator: usize, bytes: u64, attributes: Option<Out<u8>>) -> usize {
    let thread = thread::current();
    // One overload calls the other.
    if thread.in_pool.get() == Some(Layer::TensorFlow) {
        return call.forward();
    }
    let Some(abi) = Abi::of(call.target) else {
        // Other libraries have inline copies of the plain overload, which only call the full one.
        if attributes.is_some() {
            recorder::if_started(|recorder| recorder.blind_spot(UNSEEN));
        }
        return call.forward();
    };
    thread.segment_refused.set(false);
    let address = {
        let _in_pool = Scoped::set(&thread.in_pool, Some(Layer::TensorFlow));
        call.forward()
    };
    if address != 0 {
        allocated(abi, allocator, address as u64, bytes);
    } else if bytes > 0 && attributes.is_none_or(|attributes| attributes.get() != abi.flag_if_optional) {
        recorder::if_started(|recorder| refused(recorder, allocator, bytes));
    }
    thread.segment_refused.set(false);
    address
}

fn allocated(abi: &Abi, allocator: usize, address: u64, asked_bytes: u64) {
    // A device pool has started the recording by now. A host pool must not start one.
    let Some(kind) = recorder::if_started(|recorder| recorder.kind_in_segment(Layer::TensorFlow, address)).flatten()
    else {
        return;
    };
    // A chunk can be nearly twice the request, and TensorFlow's own figures count all of it.
    // SAFETY: this allocator has just returned the address, and its caller does not have it yet.
    let bytes = abi.allocated_size.map_or(asked_bytes, |size| unsafe { size(allocator, address) });
    recorder::if_started(|recorder| {
        let pools = POOLS.of(recorder);
        pools.kinds.insert(allocator, kind);
        recorder.array_allocated(kind, address, bytes);
        let has_no_line = python::interpreter().is_some_and(|python| python.frames().next().is_none());
        if has_no_line && !pools.has_noted_missing_lines.swap(true, Relaxed) {
            recorder.blind_spot(
                "Tensors made on TensorFlow's own threads, as in a tf.function or a Session, have no Python line. \
                 tf.config.run_functions_eagerly(True) gives a tf.function's tensors their lines.",
            );
        }
    });
}

fn refused(recorder: &Recorder, allocator: usize, bytes: u64) {
    let known = POOLS.of(recorder).kinds.get(&allocator).map(|kind| *kind);
    let on_first_request = || {
        let kind = || SiteKind::new(Layer::TensorFlow, Memory::Device, driver::current_device());
        thread::current().segment_refused.get().then(kind)
    };
    if let Some(kind) = known.or_else(on_first_request) {
        recorder.pool_refused(kind, Some(bytes));
    }
}

fn on_deallocate(call: Call<impl FnOnce() -> usize>, address: u64) -> usize {
    recorder::array_freed(address);
    call.forward()
}
