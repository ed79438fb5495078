//! Which of an engine's sessions each weight belongs to. A session is native, so a walk cannot see what it holds.

use super::Recorder;
use crate::python;
use gpuleak_recording::Layer;

impl Recorder {
    /// If the calling thread is loading a session of `layer`, notes that the array at `address` is that session's.
    pub fn note_session(&self, layer: Layer, address: u64) {
        let being_loaded = || {
            let (session, frame) = (layer.facts().session.as_ref()?, python::interpreter()?.frames().next()?);
            (frame.function().units == session.loaded_in.as_bytes()).then(|| frame.variable_of_class(session.class))?
        };
        if let Some(session) = being_loaded() {
            self.sessions.insert(address, session);
        }
    }

    /// Must come before the array is freed. A session outlives its weights, so none is known by a stale address.
    pub fn forget_session_of(&self, address: u64) {
        self.sessions.remove(&address);
    }

    /// The address of the Python object of the session that holds the array at `address`.
    pub fn session_of(&self, address: u64) -> Option<usize> {
        self.sessions.get(&address).map(|session| *session)
    }
}
