//! The program must find `errno` as it left it.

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
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this on the thread it came from.
        unsafe { *self.0 = self.1 };
    }
}
