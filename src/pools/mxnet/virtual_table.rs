//! Overrides virtual methods of one C++ object, by pointing it at a changed copy of its table.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering};

/// The offset to the whole object and the type's description come before the first method.
const PREFIX_WORDS: usize = 2;
/// More methods than any of the classes has. The words after a table are other constants of the same library.
const COPIED_METHODS: usize = 32;

/// A class that has one instance in a process.
pub struct Class {
    /// The mangled names that the instance's type may have.
    names: &'static [&'static CStr],
    last_seen: AtomicUsize,
    real_table: AtomicUsize,
}

impl Class {
    pub const fn named(names: &'static [&'static CStr]) -> Self {
        Self { names, last_seen: AtomicUsize::new(0), real_table: AtomicUsize::new(0) }
    }

    /// Threads that race here each run `adopt`, so none has to wait, and none uses the object before it is adopted.
    #[inline]
    pub fn on_first_sight(&self, object: usize, adopt: impl FnOnce()) {
        if object != 0 && self.last_seen.load(Ordering::Acquire) != object {
            adopt();
            self.last_seen.store(object, Ordering::Release);
        }
    }

    /// Gives `object` the methods that `overrides` writes. False if it is of another type, or of a second library.
    ///
    /// # Safety
    /// `object` must be live and have virtual methods. Each override must have the signature of what it replaces.
    #[cold]
    pub unsafe fn adopt(&self, object: usize, overrides: fn(&mut [usize])) -> bool {
        // SAFETY: such an object starts with the address of its table.
        let pointer = unsafe { AtomicUsize::from_ptr(object as *mut usize) };
        let table = pointer.load(Ordering::Acquire);
        // SAFETY: see the comments on `PREFIX_WORDS` and `COPIED_METHODS`.
        let mut copy = unsafe {
            (table as *const usize).sub(PREFIX_WORDS).cast::<[usize; PREFIX_WORDS + COPIED_METHODS]>().read()
        };
        let type_info = copy[PREFIX_WORDS - 1] as *const *const c_char;
        // SAFETY: a `std::type_info` has its name in its second word.
        if type_info.is_null() || !self.names.contains(&unsafe { CStr::from_ptr(*type_info.add(1)) }) {
            return false;
        }
        let as_found = copy;
        overrides(&mut copy[PREFIX_WORDS..]);
        if copy == as_found {
            return true;
        }
        if self
            .real_table
            .compare_exchange(0, table, Ordering::AcqRel, Ordering::Acquire)
            .is_err_and(|real| real != table)
        {
            return false;
        }
        pointer.store(Box::leak(Box::new(copy))[PREFIX_WORDS..].as_ptr() as usize, Ordering::Release);
        true
    }

    /// The method that an override replaced.
    ///
    /// # Safety
    /// Only for an override to call. `F` must be the method's pointer type.
    #[inline]
    pub unsafe fn real<F: Copy>(&self, slot: usize) -> F {
        // SAFETY: the table was stored before any override could be reached.
        unsafe { (self.real_table.load(Ordering::Acquire) as *const usize).add(slot).cast::<F>().read() }
    }
}
