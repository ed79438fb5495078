//! Hooks on the C library's ways to end or replace the process, and to handle or block signals.

mod exec;
mod exit;
mod signal_action;
mod signal_mask;

/// Done when the library is loaded, because the first call may come from a signal handler.
pub fn look_up_real_functions() {
    exec::look_up_real_functions();
    exit::EXIT.address();
    signal_action::look_up_real_functions();
    signal_mask::look_up_real_functions();
}
