//! When a `SIGABRT` handler returns into `abort`, glibc restores the default action by a call that cannot be hooked, and
//! raises the signal again. That return is therefore the last chance to report.

use super::crash;
use crate::sys::{helper, lookup};
use once_cell::race::OnceBox;
use std::ops::Range;

/// Only `raise` and its helpers lie between `abort` and the signal.
const MAX_FRAMES: usize = 5;

static CODE: OnceBox<Range<usize>> = OnceBox::new();

/// Finds the code of `abort`. This calls the loader, so it is done before any signal.
pub fn locate() {
    CODE.get_or_init(|| Box::new(lookup::next(c"abort").and_then(lookup::extent).unwrap_or_default()));
}

/// Whether the signal whose `ucontext_t` is at `context` was raised by `abort`.
pub fn has_raised(context: usize) -> bool {
    let Some(code) = CODE.get() else { return false };
    let mut is_found = false;
    helper::run(crash::TIME_LIMIT, || {
        crash::exit_on_fault();
        let mut frames = 0;
        let visit = |address| {
            frames += 1;
            is_found = code.contains(&address);
            !is_found && frames < MAX_FRAMES
        };
        // SAFETY: this is the helper.
        unsafe { crash::walk_from(context, visit) };
    });
    is_found
}
