//! The program must find `errno` as it left it.

use super::thread::Thread;
use gpuleak_linux::hint::rarely;
use std::ffi::c_int;

/// Puts `errno` back when dropped.
pub struct SavedErrno(*mut c_int, c_int);

impl SavedErrno {
    #[inline]
    pub fn new() -> Self {
        // SAFETY: every thread has an errno.
        unsafe {
            let errno = libc::__errno_location();
            Self(errno, *errno)
        }
    }

    /// Like [`Self::new`], without a call into the C library, whose code has left the CPU caches since the last array.
    #[inline(always)]
    pub fn on(thread: &Thread) -> Self {
        if rarely(thread.errno.get().is_null()) {
            thread.errno.set(Self::new().0);
        }
        // SAFETY: a thread's errno does not move, and its state cannot leave it.
        Self(thread.errno.get(), unsafe { *thread.errno.get() })
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this on the thread it came from.
        unsafe { *self.0 = self.1 };
    }
}
