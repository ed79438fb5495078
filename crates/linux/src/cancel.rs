//! Thread cancellation.

use std::ffi::c_int;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// Holds off `pthread_cancel` until dropped. Cancelling unwinds from any file operation, and aborts in `catch_unwind`.
pub struct Uncancellable(c_int);

impl Uncancellable {
    /// Turns cancellation off for the calling thread.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut old = 0;
        // SAFETY: `old` is valid for writes.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut old) };
        Self(old)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: restores a state that the same call gave.
        unsafe { pthread_setcancelstate(self.0, &mut self.0) };
    }
}
