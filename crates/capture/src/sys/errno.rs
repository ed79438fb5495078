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

    /// The same, without a call into the C library after the first.
    #[inline(always)]
    pub fn of(thread: &Thread) -> Self {
        // SAFETY: it is this thread's errno, which never moves.
        unsafe {
            if rarely(thread.errno.get().is_null()) {
                thread.errno.set(libc::__errno_location());
            }
            Self(thread.errno.get(), *thread.errno.get())
        }
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this on the thread it came from.
        unsafe { *self.0 = self.1 };
    }
}
