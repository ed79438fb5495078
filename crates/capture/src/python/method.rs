//! Wrapping a native method of one argument, also for the bound methods that exist already.

use super::Interpreter;
use super::api::{Object, Raw};
use crate::sys::peek;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// `METH_O`, which Cython 0.29 uses, and `METH_FASTCALL | METH_KEYWORDS`, which Cython 3 does.
const ONE_OBJECT: u32 = 0x08;
const VECTOR: u32 = 0x82;

/// It gets `self` and the argument, or `self`, the arguments, how many are positional, and the others' names.
pub type Function = extern "C-unwind" fn(Raw, Raw, usize, Raw) -> Raw;

/// The function that a wrapper has replaced, and its flags.
pub struct RealMethod(OnceLock<(Function, u32)>);

/// The address and first words of the `PyMethodDef` that the word at `pointer` points to, if it has this name.
fn definition_at(pointer: usize, name: &CStr) -> Option<(u64, [u64; 3])> {
    let address = *peek(pointer as u64, &mut [0]).first()?;
    let words: [u64; 3] = peek(address, &mut [0; 3]).try_into().ok()?;
    let text = peek(words[0], &mut [0]).first()?.to_le_bytes();
    text.starts_with(name.to_bytes_with_nul()).then_some((address, words))
}

impl RealMethod {
    pub const fn empty() -> Self {
        Self(OnceLock::new())
    }

    /// Puts `wrapper` in place of a method whose name has under eight bytes. None if it is of another kind.
    ///
    /// # Safety
    /// Cython must have made the class, whose table of methods is then writable.
    pub unsafe fn wrap(&self, python: &Interpreter, class: &Object, name: &CStr, wrapper: Function) -> Option<()> {
        let method = class.attribute(c"__dict__")?.item(name)?;
        let fields = method.raw() as usize + python.layout.object_header;
        // The definition is the first field of Cython's own functions, and the fourth of a method descriptor.
        let (address, [_, real, flags]) =
            [0, 24].into_iter().find_map(|offset| definition_at(fields + offset, name))?;
        let flags = Some(flags as u32).filter(|&flags| real != 0 && matches!(flags, ONE_OBJECT | VECTOR))?;
        // SAFETY: the second word is the function, which ignores any arguments too many. A caller sees either one.
        unsafe {
            self.0.set((std::mem::transmute::<u64, Function>(real), flags)).ok()?;
            AtomicUsize::from_ptr((address + 8) as *mut usize).store(wrapper as usize, Ordering::Release);
        }
        Some(())
    }

    /// The real function, and the call's one positional argument or else null.
    ///
    /// # Safety
    /// Only the wrapper may call this, with its own second and third arguments.
    pub unsafe fn with_argument(&self, arguments: Raw, positional: usize) -> Option<(Function, Raw)> {
        let &(real, flags) = self.0.get()?;
        let argument = match (flags, positional) {
            (ONE_OBJECT, _) => arguments,
            // SAFETY: the vector has that one argument.
            (_, 1) => unsafe { *arguments.cast() },
            _ => std::ptr::null_mut(),
        };
        Some((real, argument))
    }
}
