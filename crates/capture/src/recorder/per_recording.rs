//! State that a caller of the recorder keeps for the length of a recording. A forked child starts afresh.

use super::Recorder;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The value is stored with its recorder's address. No recorder is ever freed, so a child's has another.
pub struct PerRecording<T: 'static>(AtomicPtr<(usize, T)>, PhantomData<&'static T>);

impl<T> PerRecording<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// The value, if it has been made. Safe in a signal handler.
    #[inline]
    pub fn get(&self, recorder: &Recorder) -> Option<&'static T> {
        // SAFETY: a stored value is never freed.
        let (owner, value) = unsafe { self.0.load(Ordering::Acquire).as_ref() }?;
        (*owner == ptr::from_ref(recorder).addr()).then_some(value)
    }

    /// Only for the thread that starts the recording.
    pub fn set(&self, recorder: &Recorder, value: T) {
        self.0.store(Box::into_raw(Box::new((ptr::from_ref(recorder).addr(), value))), Ordering::Release);
    }

    /// Threads may race here, and all get the first one's value.
    pub fn of(&self, recorder: &Recorder) -> &'static T
    where
        T: Default,
    {
        loop {
            let stale = self.0.load(Ordering::Acquire);
            if let Some(value) = self.get(recorder) {
                return value;
            }
            let fresh = Box::into_raw(Box::new((ptr::from_ref(recorder).addr(), T::default())));
            if self.0.compare_exchange(stale, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
