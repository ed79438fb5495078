//! Counting CuPy's arrays, whichever way they were seen.

use gpuleak_capture::process::attachment;
use gpuleak_capture::sys::sealed;
use gpuleak_capture::{driver, process, recorder};
use gpuleak_recording::{Layer, Memory, SiteKind};

/// Counts an array if it is in CuPy's segments. A pool on another framework's allocator is counted there instead.
pub fn allocated(address: u64, bytes: u64) {
    process::starting_lightly(|recorder| {
        let in_older_segment =
            || attachment::has_older_memory().then(|| recorder.adopt_segment_around(Layer::CuPy, address))?;
        if let Some(kind) = recorder.kind_in_segment(Layer::CuPy, address).or_else(in_older_segment) {
            recorder.array_allocated(kind, address, bytes);
        }
    });
}

/// Counts a free without looking for a segment, since an array may outlive its pool.
pub fn freed(address: u64) {
    if let Some(recorder) = recorder::recording() {
        recorder::guarded_lightly(|| recorder.array_freed_by(Layer::CuPy, address));
    } else {
        sealed::note_free(address);
    }
}

pub fn refused(bytes: u64) {
    let kind = || SiteKind::new(Layer::CuPy, Memory::Device, driver::current_device());
    process::starting(|recorder| recorder.pool_refused(kind(), Some(bytes)));
}
