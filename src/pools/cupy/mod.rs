//! CuPy. Its pool is Cython with no symbol to interpose, and its `MemoryHook`s are per thread.
//!
//! But `cupy.cuda.memory` gets each thread's hooks through two functions that it takes, on import, from a table of
//! `cupy.cuda.memory_hook`. Replacing them just before adds our hook on every thread, from the first array on, and the
//! program's own list of hooks stays as it is. A table entry's name is its C signature, which checks the ABI.

mod arrays;
pub mod older;
mod shortcut;

use super::needs::Callers;
use gpuleak_capture::python::api::{Gil, Method, Object, Raw, StaticObject};
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::rebind::{self, Writable};
use gpuleak_capture::sys::{modules, thread};
use gpuleak_recording::Layer;
use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const MODULE: &str = "/cupy/cuda/memory.";
const UNSEEN: &str = "This CuPy's arrays cannot be seen; its memory is blamed on the lines that grew its pool.";
const HAS_HOOKS: (&CStr, &CStr) = (c"_has_memory_hooks", c"int (int __pyx_skip_dispatch)");
const GET_HOOKS: (&CStr, &CStr) = (c"get_memory_hooks", c"PyObject *(int __pyx_skip_dispatch)");

static MODULE_INIT: AtomicUsize = AtomicUsize::new(0);
static REAL_HAS_HOOKS: AtomicUsize = AtomicUsize::new(0);
static REAL_GET_HOOKS: AtomicUsize = AtomicUsize::new(0);
static HOOK: StaticObject = StaticObject::empty();
/// The hooks of a thread that has none of its own. CuPy only reads them.
static OURS_ALONE: StaticObject = StaticObject::empty();

static METHODS: [Method; 6] = [
    Method::new(c"malloc_preprocess", ignore),
    Method::new(c"malloc_postprocess", after_malloc),
    Method::new(c"alloc_preprocess", before_segment),
    Method::new(c"alloc_postprocess", after_segment),
    // Count the free beforehand, since another thread may be given the address as soon as it is back in the pool.
    Method::new(c"free_preprocess", before_free),
    Method::new(c"free_postprocess", ignore),
];

/// From Python 3.15 a module may have either of two entry points. Both take nothing and return a pointer.
pub fn wrap_module_init(real: usize) -> usize {
    let is_cupy = modules::with_module_at(real, |module| module.path_contains(MODULE)) == Some(true);
    if is_cupy && MODULE_INIT.compare_exchange(0, real, Relaxed, Relaxed).is_ok() {
        module_init as *const () as usize
    } else {
        real
    }
}

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    // After attaching, the first census puts the hook in place.
    let is_due = gpuleak_capture::process::attachment::current().is_some();
    if !is_due && MODULE_INIT.load(Relaxed) == 0 && callers.iter().any(|caller| caller.path.contains(MODULE)) {
        recorder.blind_spot(UNSEEN);
    }
}

extern "C-unwind" fn module_init() -> Raw {
    // SAFETY: Python calls this, with the GIL, in place of the real function, which has the same signature.
    unsafe {
        if Gil::assume().and_then(install).is_none() {
            recorder::admit(UNSEEN);
        }
        std::mem::transmute::<usize, extern "C-unwind" fn() -> Raw>(MODULE_INIT.load(Relaxed))()
    }
}

/// Our two functions, each with the real one.
pub fn wrapped() -> impl Iterator<Item = (usize, usize)> {
    let pairs = [(has_hooks as *const (), &REAL_HAS_HOOKS), (get_hooks as *const (), &REAL_GET_HOOKS)];
    pairs.into_iter().map(|(ours, real)| (ours as usize, real.load(Relaxed))).filter(|&(_, real)| real != 0)
}

/// For a CuPy that was imported before attaching, whose module has taken the real functions already.
pub fn bind_late(gil: Gil) {
    if gil.loaded_module(c"cupy.cuda.memory").is_none() {
        return;
    }
    let (replaced, writable) = (Cell::new(0), Writable::now());
    let ours_for = |value| {
        let (ours, _) = wrapped().find(|&(ours, real)| value == real || value == ours)?;
        replaced.set(replaced.get() + 1);
        Some(ours)
    };
    if HOOK.get(gil).is_some() || install(gil).is_some() {
        // SAFETY: the table's entries have shown that the signatures are ours.
        let bind = |module: &modules::Loaded| unsafe { rebind::by_value(module, &writable, 1..=usize::MAX, ours_for) };
        modules::find_map(|module| module.path_contains(MODULE).then(|| bind(module)));
    }
    if replaced.get() < 2 {
        recorder::admit(UNSEEN);
    }
}

fn install(gil: Gil) -> Option<()> {
    let table = gil.import(c"cupy.cuda.memory_hook")?.attribute(c"__pyx_capi__")?;
    REAL_HAS_HOOKS.store(table.item(HAS_HOOKS.0)?.capsule_pointer(HAS_HOOKS.1)?, Relaxed);
    REAL_GET_HOOKS.store(table.item(GET_HOOKS.0)?.capsule_pointer(GET_HOOKS.1)?, Relaxed);
    HOOK.set(gil.namespace(&METHODS)?);
    OURS_ALONE.set(with_our_hook(gil, gil.new_dict()?)?);
    table.set_item(GET_HOOKS.0, &gil.capsule(get_hooks as *const () as usize, GET_HOOKS.1)?)?;
    table.set_item(HAS_HOOKS.0, &gil.capsule(has_hooks as *const () as usize, HAS_HOOKS.1)?)
}

fn with_our_hook(gil: Gil, hooks: Object) -> Option<Object> {
    hooks.set_item(c"gpuleak", &HOOK.get(gil)?).map(|()| hooks)
}

extern "C-unwind" fn has_hooks(skip_dispatch: c_int) -> c_int {
    let skips_ours = &thread::current().skips_cupy_hook;
    if !skips_ours.get() {
        return 1;
    }
    // SAFETY: CuPy calls this, with the GIL, in place of the real function.
    let has_own = unsafe {
        std::mem::transmute::<usize, extern "C-unwind" fn(c_int) -> c_int>(REAL_HAS_HOOKS.load(Relaxed))(skip_dispatch)
    };
    // Only a thread that has hooks of its own goes on to call `get_hooks`, which clears the flag.
    skips_ours.set(has_own > 0);
    has_own
}

/// The thread's own hooks, and ours.
extern "C-unwind" fn get_hooks(skip_dispatch: c_int) -> Raw {
    let skips_ours = thread::current().skips_cupy_hook.replace(false);
    // SAFETY: CuPy calls this, with the GIL, in place of the real function, which gives a new reference or an error.
    unsafe {
        let theirs = std::mem::transmute::<usize, extern "C-unwind" fn(c_int) -> Raw>(REAL_GET_HOOKS.load(Relaxed))(
            skip_dispatch,
        );
        let with_ours = |gil: Gil| {
            let theirs = gil.borrow(theirs)?;
            let all = if theirs.is_true()? { with_our_hook(gil, theirs.call(c"copy")?) } else { OURS_ALONE.get(gil) }?;
            (gil.api.Py_DecRef)(theirs.raw());
            Some(all.into_raw())
        };
        Gil::assume().filter(|_| !skips_ours).and_then(with_ours).unwrap_or(theirs)
    }
}

/// Runs `handle` on the integer keyword arguments of these names, and returns `None` to Python.
fn with_keywords<const N: usize>(keywords: Raw, names: [&CStr; N], handle: impl FnOnce(Gil, [u64; N])) -> Raw {
    // SAFETY: only Python calls the methods, with the GIL, and the API was found before they were made.
    let Some(gil) = (unsafe { Gil::assume() }) else { return null_mut() };
    // SAFETY: the caller keeps its keywords alive.
    let keywords = unsafe { gil.borrow(keywords) };
    let values = names.map(|name| keywords.as_ref()?.entry(name)?.integer());
    if values.iter().all(Option::is_some) {
        handle(gil, values.map(Option::unwrap_or_default));
    } else {
        recorder::admit(UNSEEN);
    }
    gil.none()
}

extern "C-unwind" fn ignore(_: Raw, _: Raw, keywords: Raw) -> Raw {
    with_keywords(keywords, [], |_, []| {})
}

extern "C-unwind" fn before_segment(_: Raw, _: Raw, keywords: Raw) -> Raw {
    with_keywords(keywords, [], |_, []| thread::current().in_pool.set(Some(Layer::CuPy)))
}

extern "C-unwind" fn after_segment(_: Raw, _: Raw, keywords: Raw) -> Raw {
    with_keywords(keywords, [], |_, []| thread::current().in_pool.set(None))
}

extern "C-unwind" fn after_malloc(_: Raw, _: Raw, keywords: Raw) -> Raw {
    with_keywords(keywords, [c"mem_ptr", c"mem_size", c"pmem_id"], |gil, [address, bytes, memory]| match address {
        _ if bytes == 0 => {}
        0 => arrays::refused(bytes),
        _ => {
            arrays::allocated(address, bytes);
            // SAFETY: CuPy documents that as the `id` of the `PooledMemory` which it is handing out.
            unsafe { shortcut::install_once(gil, memory as usize, address, bytes) };
        }
    })
}

extern "C-unwind" fn before_free(_: Raw, _: Raw, keywords: Raw) -> Raw {
    with_keywords(keywords, [c"mem_ptr"], |_, [address]| arrays::freed(address))
}
