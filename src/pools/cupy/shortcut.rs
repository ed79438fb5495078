//! Seeing arrays without the memory hook, whose four Python calls would be most of an array's cost.
//!
//! After the first array, `MemoryPool.malloc` and the destructor of `PooledMemory` are wrapped, and have CuPy skip our
//! hook. The hook still sees all other calls, and every array in a release whose objects have another layout.

use super::arrays;
use gpuleak_capture::python;
use gpuleak_capture::python::api::{Gil, Raw, StaticObject};
use gpuleak_capture::python::destructor::RealDestructor;
use gpuleak_capture::python::method::RealMethod;
use gpuleak_capture::sys::thread::{self, Scoped};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The pool rounds every request up to this.
const UNIT_BYTES: u64 = 512;

static WAS_TRIED: AtomicBool = AtomicBool::new(false);
static REAL_MALLOC: RealMethod = RealMethod::empty();
static REAL_DESTRUCTOR: RealDestructor = RealDestructor::empty();
static MEMORY_ATTRIBUTE: StaticObject = StaticObject::empty();

/// # Safety
/// `memory` must be a live `PooledMemory`, of which the hook was told this address and size.
pub unsafe fn install_once(gil: Gil, memory: usize, address: u64, bytes: u64) -> Option<()> {
    let python = python::interpreter().filter(|_| !WAS_TRIED.swap(true, Relaxed))?;
    let pool_class = gil.loaded_module(c"cupy.cuda.memory")?.attribute(c"MemoryPool")?;
    MEMORY_ATTRIBUTE.set(gil.interned(c"mem")?);
    // SAFETY: the object has more than two fields. Cython made both classes, which last as long as CuPy's module.
    unsafe {
        (python.first_fields(memory) == [address, bytes]).then_some(())?;
        REAL_DESTRUCTOR.wrap_type_of(python, memory, destructor);
        REAL_MALLOC.wrap(python, &pool_class, c"malloc", malloc)
    }
}

extern "C-unwind" fn malloc(pool: Raw, arguments: Raw, positional: usize, names: Raw) -> Raw {
    // SAFETY: this is its wrapper, which Python calls with the GIL and with live arguments.
    let found = unsafe { (REAL_MALLOC.with_argument(arguments, positional), Gil::assume(), python::interpreter()) };
    let (Some((real, size)), Some(gil), Some(python)) = found else { return std::ptr::null_mut() };
    // SAFETY: as above.
    let Some(wanted_bytes @ 1..) = unsafe { gil.borrow(size) }.and_then(|size| size.size()) else {
        return real(pool, arguments, positional, names);
    };
    let _skips = Scoped::set(&thread::current().skips_cupy_hook, true);
    let result = real(pool, arguments, positional, names);
    // SAFETY: the result is null, or a `MemoryPointer` to a `PooledMemory`.
    unsafe {
        if let Some(memory) = gil.borrow(result).and_then(|pointer| pointer.attribute_for(&MEMORY_ATTRIBUTE.get(gil)?))
        {
            let [address, bytes] = python.first_fields(memory.raw() as usize);
            arrays::allocated(address, bytes);
        } else if gil.is_raising(c"PyExc_MemoryError") {
            arrays::refused(wanted_bytes.checked_next_multiple_of(UNIT_BYTES).unwrap_or(wanted_bytes));
        }
    }
    result
}

extern "C-unwind" fn destructor(memory: usize) {
    // SAFETY: it is a `PooledMemory`, whose address is 0 if the program has freed it by a call.
    let address = python::interpreter().map_or(0, |python| unsafe { python.first_fields(memory) }[0]);
    arrays::freed(address);
    let _skips = Scoped::set(&thread::current().skips_cupy_hook, address != 0);
    // SAFETY: this is its wrapper.
    unsafe { REAL_DESTRUCTOR.call(memory) }
}
