//! Whether gpuleak is attached, in a process that loaded it for that. Otherwise it always is.

use crate::holders::ListOlder;
use crate::sys::lookup;
use std::ffi::OsString;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// What one `gpuleak attach` or `gpuleak.start()` has given.
pub struct Attachment {
    /// These settings override the process's environment variables, which are left unchanged.
    pub settings: Vec<(String, OsString)>,
    /// Binds the calls of any modules that were loaded since the last time.
    pub bind_new_modules: fn(),
    pub list_older: ListOlder,
}

static CURRENT: AtomicPtr<Attachment> = AtomicPtr::new(std::ptr::null_mut());
static HAS_OLDER_MEMORY: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn current() -> Option<&'static Attachment> {
    // SAFETY: an attachment is never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

pub(super) fn set(attachment: Option<Attachment>, has_older_memory: bool) {
    HAS_OLDER_MEMORY.store(has_older_memory, Release);
    CURRENT.store(attachment.map_or(std::ptr::null_mut(), |it| Box::into_raw(Box::new(it))), Release);
}

/// Whether CUDA was in use before attaching.
pub fn has_older_memory() -> bool {
    HAS_OLDER_MEMORY.load(Acquire)
}

/// A hook may be reached while only some calls are bound, or after detaching. It must then start no recording.
pub fn may_record() -> bool {
    current().is_some() || !lookup::is_loaded_to_attach()
}
