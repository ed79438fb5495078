//! CuPy. Its pool is Cython with no symbol to interpose, and its `MemoryHook`s are per thread.
//!
//! But `cupy.cuda.memory` gets each thread's hooks through two functions that it takes, on import, from a table of
//! `cupy.cuda.memory_hook`. Replacing them just before adds our hook on every thread, from the first array on, and the
//! program's own list of hooks stays as it is. A table entry's name is its C signature, which checks the ABI.

use super::needs::Callers;
use gpuleak_capture::python::api::{FastFunction, Gil, Method, Object, Raw, StaticObject};
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::{modules, thread};
use gpuleak_capture::{driver, process};
use gpuleak_recording::{Layer, Memory, SiteKind};
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const MODULE: &str = "/cupy/cuda/memory.";
const UNSEEN: &str = "This CuPy's arrays cannot be seen; its memory is blamed on the lines that grew its pool.";
const HAS_HOOKS: (&CStr, &CStr) = (c"_has_memory_hooks", c"int (int __pyx_skip_dispatch)");
const GET_HOOKS: (&CStr, &CStr) = (c"get_memory_hooks", c"PyObject *(int __pyx_skip_dispatch)");

static MODULE_INIT: AtomicUsize = AtomicUsize::new(0);
static REAL_GET_HOOKS: AtomicUsize = AtomicUsize::new(0);
static HOOK: StaticObject = StaticObject::empty();
/// The hooks of a thread that has none of its own. CuPy only reads them.
static OURS_ALONE: StaticObject = StaticObject::empty();
static POINTER_KEYWORD: StaticObject = StaticObject::empty();
static SIZE_KEYWORD: StaticObject = StaticObject::empty();

const METHODS: [(&CStr, FastFunction); 6] = [
    (c"malloc_preprocess", ignore),
    (c"malloc_postprocess", after_malloc),
    (c"alloc_preprocess", before_segment),
    (c"alloc_postprocess", after_segment),
    // Before, since another thread may be given the address as soon as it is back in the pool.
    (c"free_preprocess", before_free),
    (c"free_postprocess", ignore),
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
    if MODULE_INIT.load(Relaxed) == 0 && callers.iter().any(|caller| caller.path.contains(MODULE)) {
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

fn install(gil: Gil) -> Option<()> {
    let table = gil.import(c"cupy.cuda.memory_hook")?.attribute(c"__pyx_capi__")?;
    table.item(HAS_HOOKS.0)?.capsule_pointer(HAS_HOOKS.1)?;
    REAL_GET_HOOKS.store(table.item(GET_HOOKS.0)?.capsule_pointer(GET_HOOKS.1)?, Relaxed);
    let methods = METHODS.into_iter().map(|(name, function)| Method::fast(gil, name, function));
    HOOK.set(gil.namespace(methods.collect::<Option<Vec<_>>>()?.leak())?);
    OURS_ALONE.set(with_our_hook(gil, gil.new_dict()?)?);
    POINTER_KEYWORD.set(gil.interned(c"mem_ptr")?);
    SIZE_KEYWORD.set(gil.interned(c"mem_size")?);
    table.set_item(GET_HOOKS.0, &gil.capsule(get_hooks as *const () as usize, GET_HOOKS.1)?)?;
    table.set_item(HAS_HOOKS.0, &gil.capsule(has_hooks as *const () as usize, HAS_HOOKS.1)?)
}

fn with_our_hook(gil: Gil, hooks: Object) -> Option<Object> {
    hooks.set_item(c"gpuleak", &HOOK.get(gil)?).map(|()| hooks)
}

extern "C" fn has_hooks(_skip_dispatch: c_int) -> c_int {
    1
}

/// The thread's own hooks, and ours.
extern "C-unwind" fn get_hooks(skip_dispatch: c_int) -> Raw {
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
        Gil::assume().and_then(with_ours).unwrap_or(theirs)
    }
}

/// Runs `handle` on the `wanted` ones among a call's integer keyword arguments, and returns `None` to Python.
fn with_keywords<const N: usize>(
    values: *const Raw,
    names: Raw,
    wanted: [&StaticObject; N],
    handle: impl FnOnce([u64; N]),
) -> Raw {
    // SAFETY: only Python calls the methods, with the GIL, and the API was found before they were made.
    let Some(gil) = (unsafe { Gil::assume() }) else { return null_mut() };
    // SAFETY: the caller keeps its arguments alive. The names are strings, and each has a value.
    let values = wanted.map(|wanted| unsafe {
        let (names, wanted) = (gil.borrow(names)?, wanted.get(gil)?);
        let find = |is_it: &dyn Fn(Raw) -> bool| names.elements().position(|name| is_it(name.raw()));
        // Cython interns its names too, so comparing texts is seldom needed.
        let index = find(&|name| name == wanted.raw())
            .or_else(|| find(&|name| (gil.api.PyUnicode_Compare)(name, wanted.raw()) == 0))?;
        gil.borrow(*values.add(index))?.integer()
    });
    if values.iter().all(Option::is_some) {
        handle(values.map(Option::unwrap_or_default));
    } else {
        recorder::admit(UNSEEN);
    }
    gil.none()
}

extern "C-unwind" fn ignore(_: Raw, values: *const Raw, positional: usize, names: Raw) -> Raw {
    with_keywords(values.wrapping_add(positional), names, [], |[]| {})
}

extern "C-unwind" fn before_segment(_: Raw, values: *const Raw, positional: usize, names: Raw) -> Raw {
    with_keywords(values.wrapping_add(positional), names, [], |[]| thread::current().in_pool.set(Some(Layer::CuPy)))
}

extern "C-unwind" fn after_segment(_: Raw, values: *const Raw, positional: usize, names: Raw) -> Raw {
    with_keywords(values.wrapping_add(positional), names, [], |[]| thread::current().in_pool.set(None))
}

extern "C-unwind" fn after_malloc(_: Raw, values: *const Raw, positional: usize, names: Raw) -> Raw {
    with_keywords(values.wrapping_add(positional), names, [&POINTER_KEYWORD, &SIZE_KEYWORD], |[address, bytes]| {
        process::starting(|recorder| match (address, recorder.kind_in_segment(Layer::CuPy, address)) {
            _ if bytes == 0 => {}
            (0, _) => {
                recorder.pool_refused(SiteKind::new(Layer::CuPy, Memory::Device, driver::current_device()), Some(bytes))
            }
            (_, Some(kind)) => _ = recorder.array_allocated(kind, address, bytes),
            // A pool on top of another framework's allocator, which has counted the memory already.
            (_, None) => {}
        });
    })
}

extern "C-unwind" fn before_free(_: Raw, values: *const Raw, positional: usize, names: Raw) -> Raw {
    with_keywords(values.wrapping_add(positional), names, [&POINTER_KEYWORD], |[address]| {
        recorder::if_started(|recorder| {
            recorder.kind_in_segment(Layer::CuPy, address).map(|_| recorder.array_freed(address))
        });
    })
}
