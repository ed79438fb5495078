//! Blind spots and marks from before there is a recording. Noting one must not start a recording.

use super::{Recorder, access};
use crate::sys::{GrowingList, SavedErrno, bus_errors, thread};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

const MAX_MARKS: u32 = 8;

enum Early {
    /// It applies to a forked child too.
    BlindSpot(String),
    Mark {
        number: u32,
        name: String,
        is_stored: AtomicBool,
    },
}

static QUEUE: GrowingList<Early> = GrowingList::new();

/// Has the report say what cannot be seen, now or once there is a recording.
pub fn admit(text: &str) {
    let (_errno, _uncancellable) = (SavedErrno::new(), gpuleak_linux::Uncancellable::new());
    QUEUE.add(|it| matches!(it, Early::BlindSpot(known) if known == text), || Early::BlindSpot(text.into()));
    if let Some(recorder) = access::recording() {
        let _caught = bus_errors::Caught::on(thread::current());
        recorder.blind_spot(text.to_owned());
    }
}

/// Stores a mark, now or at the start of the recording, when nothing is held yet.
pub fn mark(name: impl Fn() -> String) {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    if access::if_started(|recorder| recorder.mark(name())).is_none()
        && let Ok(number) = COUNT.fetch_update(SeqCst, SeqCst, |count| (count < MAX_MARKS).then_some(count + 1))
    {
        let new = || Early::Mark { number, name: name(), is_stored: AtomicBool::new(false) };
        QUEUE.add(|it| matches!(it, Early::Mark { number: known, .. } if *known == number), new);
    }
}

impl Recorder {
    pub fn store_early_notes(&self) {
        for early in QUEUE.iter() {
            match early {
                Early::BlindSpot(text) => self.blind_spot(text.clone()),
                Early::Mark { name, is_stored, .. } if !is_stored.swap(true, SeqCst) => self.mark(name.clone()),
                Early::Mark { .. } => {}
            }
        }
    }
}
