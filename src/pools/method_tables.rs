//! Follows every object of a C++ class, by changing the class's own table of methods.
//!
//! That needs no symbol, and survives speculative inlining, whose guard sees another target and makes the call.

use gpuleak_capture::sys::modules::Loaded;
use gpuleak_capture::sys::{GrowingList, rebind};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Every method that is hooked lies in the first this many slots.
const SLOTS: usize = 8;

/// All integer arguments are passed on, so a method whose signature has changed is unharmed.
pub type Method = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// The tables that were changed, each with the methods that it had. Two libraries may each have the class.
pub struct Followed(GrowingList<(usize, [AtomicUsize; SLOTS])>);

impl Followed {
    pub const fn new() -> Self {
        Self(GrowingList::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts each of `hooks` in its slot, in their order. It stops at the first that it cannot write.
    ///
    /// # Safety
    /// `table` must be a class's methods in `module`, and those in these slots must take and give only integers.
    pub unsafe fn follow(&self, module: &Loaded, table: &[usize], hooks: &[(usize, Method)]) {
        let start = table.as_ptr() as usize;
        self.0.add(|it| it.0 == start, || (start, Default::default()));
        let Some((_, real)) = self.0.iter().find(|it| it.0 == start) else { return };
        for &(slot, hook) in hooks.iter().filter(|(slot, _)| *slot < table.len()) {
            let address = start + slot * size_of::<usize>();
            // SAFETY: the word is the table's. Another thread may be changing it too.
            let found = unsafe { AtomicUsize::from_ptr(address as *mut usize) }.load(Ordering::Acquire);
            if found != hook as usize {
                real[slot].store(found, Ordering::Release);
                // SAFETY: as the caller promises.
                if !unsafe { rebind::set(module, address, hook as usize) } {
                    return;
                }
            }
        }
    }

    /// Calls the method that a hook has replaced.
    ///
    /// # Safety
    /// Only for that hook, with the arguments that it was given.
    #[inline]
    pub unsafe fn forward(&self, slot: usize, [this, b, c, d, e, f]: [usize; 6]) -> usize {
        // SAFETY: an object starts with the address of its table, which was noted before any hook was put in it.
        unsafe {
            let table = *(this as *const usize);
            // Another tool may have given the object a copy of the table.
            let known = self.0.iter().find(|it| it.0 == table).or_else(|| self.0.iter().next());
            known.map_or(0, |it| {
                std::mem::transmute::<usize, Method>(it.1[slot].load(Ordering::Acquire))(this, b, c, d, e, f)
            })
        }
    }
}
