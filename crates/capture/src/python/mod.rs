//! CPython, read from the inside. gpuleak links to no Python; it finds the one that the process has.

pub mod api;
pub mod destructor;
mod fingerprint;
pub mod frames;
mod generations;
pub(crate) mod layout;
mod lines;
pub mod method;
pub mod module_calls;
pub mod object;

use crate::sys::lookup;
use layout::Layout;
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char, c_int};

#[unsafe(link_section = "hot_statics")]
static INTERPRETER: OnceBox<Interpreter> = OnceBox::new();

/// A supported interpreter.
pub struct Interpreter {
    pub(crate) layout: &'static Layout,
    is_initialized: extern "C" fn() -> c_int,
    pub(crate) this_thread_state: extern "C" fn() -> usize,
    code_type: usize,
    /// Earlier versions cannot safely be entered by a new thread, or restarted in a copy.
    pub(crate) is_at_least_3_9: bool,
}

/// The interpreter that [`find`] found.
#[inline]
pub fn interpreter() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

/// Looks for an interpreter. The error says, for the report, why one that is there cannot be read.
pub fn find() -> Result<(), String> {
    if interpreter().is_some() {
        return Ok(());
    }
    let names = [c"Py_GetVersion", c"Py_IsInitialized", c"PyGILState_GetThisThreadState", c"PyCode_Type"];
    let Some(get_version) = lookup::global(names[0]) else { return Ok(()) };
    // SAFETY: it takes nothing and returns a static string, with or without the GIL.
    let version =
        unsafe { CStr::from_ptr(std::mem::transmute::<usize, extern "C" fn() -> *const c_char>(get_version)()) };
    let version = version.to_string_lossy();
    let is_debug_build = lookup::global(c"_Py_NegativeRefcount").is_some();
    let (Some(layout), [_, Some(is_initialized), Some(this_thread_state), Some(code_type)], false) =
        (Layout::of(&version), names.map(lookup::global), is_debug_build)
    else {
        let number = version.split(' ').next().unwrap_or_default();
        return Err(format!(
            "Python lines are missing: gpuleak reads release builds of CPython 3.6 to 3.15, and this {number} is not one."
        ));
    };
    // SAFETY: those are the functions' signatures, and both may be called at any time without the GIL.
    let found = unsafe {
        generations::start_counting(code_type, layout.object_header);
        Interpreter {
            layout,
            is_initialized: std::mem::transmute::<usize, extern "C" fn() -> c_int>(is_initialized),
            this_thread_state: std::mem::transmute::<usize, extern "C" fn() -> usize>(this_thread_state),
            code_type,
            is_at_least_3_9: !gpuleak_recording::is_before(&version, [3, 9, 0]),
        }
    };
    INTERPRETER.get_or_init(|| Box::new(found));
    Ok(())
}

impl Interpreter {
    /// False from the moment that shutdown starts to free the program's objects, which is after `atexit` callbacks.
    #[inline]
    pub fn is_running(&self) -> bool {
        (self.is_initialized)() != 0
    }

    /// The two words that follow an object's header.
    ///
    /// # Safety
    /// The object must have them.
    #[inline]
    pub unsafe fn first_fields(&self, object: usize) -> [u64; 2] {
        // SAFETY: as the caller promises.
        unsafe { object::field(object, self.layout.object_header) }
    }
}
