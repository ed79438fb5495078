//! Streams, modules and executable graphs. The driver takes memory for them in chunks, so what piles up is counted in handles.

use super::Recorder;
use crate::driver;
use gpuleak_recording::Role;
use gpuleak_recording::write::Release;

impl Recorder {
    pub fn handle_created(&self, call: &'static str, handle: u64) {
        let charge = self.charge(self.call_site(Role::Handle, driver::current_device(), call), 1);
        // The end of a context takes its handles along, and the driver may then use one again.
        self.handles.insert(handle, charge).into_iter().for_each(|stale| self.released(stale, Release::Freed));
    }

    /// Comes before the real call, after which another thread may be given the handle.
    pub fn handle_destroyed(&self, handle: u64) {
        self.handles.remove(&handle).into_iter().for_each(|(_, charge)| self.released(charge, Release::Freed));
    }

    /// Counts a call that can explain why arrays stay alive, with its stack.
    pub fn count_call(&self, call: &'static str) {
        self.released(self.charge(self.call_site(Role::Handle, None, call), 1), Release::Freed);
    }
}
