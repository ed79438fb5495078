//! Wrapping the destructor of a native type, to see its objects go.

use super::Interpreter;
use super::object::field;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The offset of `tp_dealloc` in a type, after the object header.
const DESTRUCTOR_IN_TYPE: usize = 32;

/// A `tp_dealloc`. It is given an object whose last reference has gone.
pub type Destructor = extern "C-unwind" fn(usize);

/// The destructor that a wrapper has replaced.
pub struct RealDestructor(AtomicUsize);

impl RealDestructor {
    pub const fn empty() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Puts `wrapper` in place of the destructor of `class`. Threads may race to call this.
    ///
    /// # Safety
    /// `class` must be a type that lasts, and always the same one, of a Python whose objects have a header of this size.
    pub unsafe fn wrap(&self, class: usize, header_bytes: usize, wrapper: Destructor) {
        // SAFETY: a type is writable, and a reader sees either destructor.
        let slot = unsafe { AtomicUsize::from_ptr((class + header_bytes + DESTRUCTOR_IN_TYPE) as *mut usize) };
        let _ = self.0.compare_exchange(0, slot.load(Ordering::Acquire), Ordering::AcqRel, Ordering::Acquire);
        slot.store(wrapper as usize, Ordering::Release);
    }

    /// Like [`Self::wrap`], for the type of `object`.
    ///
    /// # Safety
    /// `object` must be alive, and its type as for [`Self::wrap`].
    pub unsafe fn wrap_type_of(&self, python: &Interpreter, object: usize, wrapper: Destructor) {
        let header_bytes = python.layout.object_header;
        // SAFETY: an object's header ends with its type.
        unsafe { self.wrap(field(object, header_bytes - 8), header_bytes, wrapper) }
    }

    /// # Safety
    /// Only the wrapper may call this, once, with its own argument.
    pub unsafe fn call(&self, object: usize) {
        // SAFETY: it was stored before the wrapper took its place.
        unsafe { std::mem::transmute::<usize, Destructor>(self.0.load(Ordering::Acquire))(object) }
    }
}
