//! ONNX Runtime's arena. Its libraries are stripped, so its table of methods is found by the class's name.

use super::method_tables::{Followed, Method};
use gpuleak_capture::sys::lookup::Library;
use gpuleak_capture::sys::modules::{self, Loaded};
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::sys::{SavedErrno, rebind};
use gpuleak_capture::{driver, messages, recorder};
use gpuleak_recording::{Layer, Memory, SiteKind};
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

const ALLOC: usize = 2;
const IS_STREAM_AWARE: usize = 3;
const ALLOC_ON_STREAM: usize = 4;
const FREE: usize = 5;
const RESERVE: usize = 6;
/// The arena rounds each request up to a multiple of this.
const UNIT_BYTES: u64 = 256;
const THROW: &CStr = c"__cxa_throw";

static ARENAS: Followed = Followed::new();
static REAL_THROW: AtomicUsize = AtomicUsize::new(0);

type Throw = unsafe extern "C-unwind" fn(exception: *const *const usize, kind: *const *const c_char, drop: usize) -> !;

/// The vtable of the card's arena, if it has the layout of 1.23 and later, as each class's overrides show.
fn arena_in<'a>(core: &Loaded<'a>) -> Option<&'a [usize]> {
    let (interface, plain) =
        (core.methods_of(c"N11onnxruntime10IAllocatorE")?, core.methods_of(c"N11onnxruntime8BFCArenaE")?);
    let of_card = [c"N11onnxruntime19StreamAwareBFCArenaE", c"N11onnxruntime16StreamAwareArenaE"];
    let of_card = of_card.into_iter().find_map(|class| core.methods_of(class))?;
    let overrides = |class: &[usize], base: &[usize], slots: &[usize]| {
        (ALLOC..=RESERVE).filter(|&slot| class.get(slot) != base.get(slot)).eq(slots.iter().copied())
    };
    (overrides(plain, interface, &[ALLOC, FREE, RESERVE])
        && overrides(of_card, plain, &[IS_STREAM_AWARE, ALLOC_ON_STREAM]))
    .then_some(of_card)
}

/// The core fetches a provider's entry point before it makes any arena on a card.
pub fn before_provider(entry_point: usize) -> usize {
    let is_core = |it: &Loaded| it.is_named("onnxruntime_pybind11_state") || it.is_named("libonnxruntime.");
    let is_cuda = modules::with_module_at(entry_point, |it| it.is_named("libonnxruntime_providers_cuda")) == Some(true);
    let Some(throw) = is_cuda.then(|| Library::holding(entry_point)?.symbol(THROW)).flatten() else {
        return entry_point;
    };
    REAL_THROW.store(throw, Release);
    let hooks = [
        (FREE, free as Method),
        (ALLOC, alloc::<ALLOC>),
        (ALLOC_ON_STREAM, alloc::<ALLOC_ON_STREAM>),
        (RESERVE, alloc::<RESERVE>),
    ];
    modules::find_map(|core| {
        if is_core(core) {
            // SAFETY: the slots are those of that function, and the layout has been checked.
            unsafe {
                core.slots_of(&[THROW]).for_each(|slot| _ = rebind::set(core, slot, on_throw as Throw as usize));
                arena_in(core).into_iter().for_each(|table| ARENAS.follow(core, table, &hooks));
            }
        }
        None::<()>
    });
    entry_point
}

fn refused(bytes: Option<u64>, cap_left_bytes: Option<u64>) {
    let kind = || SiteKind::new(Layer::OnnxRuntime, Memory::Device, driver::current_device());
    recorder::if_started(|recorder| recorder.pool_refused_with(kind(), bytes, cap_left_bytes));
}

/// Reads the arena's errors as they are thrown, which needs no knowledge of its layout.
unsafe extern "C-unwind" fn on_throw(exception: *const *const usize, kind: *const *const c_char, drop: usize) -> ! {
    const WHAT: usize = 2;
    // SAFETY: a `std::type_info` has its name in its second word, and this class is a `std::exception`.
    unsafe {
        if CStr::from_ptr(*kind.add(1)) == c"N11onnxruntime20OnnxRuntimeExceptionE" {
            let _errno = SavedErrno::new();
            let what: extern "C" fn(*const *const usize) -> *const c_char =
                std::mem::transmute(*(*exception).add(WHAT));
            note_error(&CStr::from_ptr(what(exception)).to_string_lossy());
        }
        std::mem::transmute::<usize, Throw>(REAL_THROW.load(Acquire))(exception, kind, drop)
    }
}

/// Notes the card's arena's errors. The host's arena words them alike, but is another class, seldom has a cap, and
/// makes no CUDA call that fails.
fn note_error(message: &str) {
    // The core throws the text again at each level on its way out.
    let is_from_arena = message.split(' ').next().is_some_and(|place| place.contains("bfc_arena.cc"));
    let thread = thread::current();
    let may_be_the_cards = ARENAS.is_empty() || thread.in_pool.get() == Some(Layer::OnnxRuntime);
    let size = |label| messages::size_after(message, label).filter(|_| is_from_arena && may_be_the_cards);
    if let Some(left_bytes) = size("Available memory of ") {
        refused(size("requested bytes of "), Some(left_bytes));
    } else if let Some(bytes) = size("requested buffer of size ")
        && (thread.segment_refused.get() || thread.last_refusal.take().is_some())
    {
        thread.segment_refused.set(true);
        refused(Some(bytes), None);
    }
}

/// A request for so many bytes, which is dropped only by an exception. `Reserve` lets CUDA's own error through.
struct Request(u64);

impl Drop for Request {
    fn drop(&mut self) {
        if thread::current().segment_refused.get() {
            refused(Some(self.0), None);
        }
    }
}

unsafe extern "C-unwind" fn alloc<const SLOT: usize>(
    arena: usize,
    bytes: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    let (thread, request) = (thread::current(), Request(bytes as u64));
    thread.segment_refused.set(false);
    let address = {
        let _in_pool = Scoped::set(&thread.in_pool, Some(Layer::OnnxRuntime));
        // SAFETY: this is that slot's hook.
        unsafe { ARENAS.forward(SLOT, [arena, bytes, c, d, e, f]) }
    };
    std::mem::forget(request);
    if address != 0 {
        let bytes = (bytes as u64).next_multiple_of(if SLOT == RESERVE { 1 } else { UNIT_BYTES });
        recorder::if_started(|recorder| {
            recorder.note_session(Layer::OnnxRuntime, address as u64);
            recorder.array_allocated_in(Layer::OnnxRuntime, address as u64, bytes);
        });
    }
    address
}

unsafe extern "C-unwind" fn free(arena: usize, address: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
    recorder::if_started(|recorder| recorder.forget_session_of(address as u64));
    recorder::array_freed(address as u64);
    // SAFETY: this is that slot's hook.
    unsafe { ARENAS.forward(FREE, [arena, address, c, d, e, f]) }
}
