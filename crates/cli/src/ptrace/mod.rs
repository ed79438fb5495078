//! Another process's thread, through ptrace.
//!
//! The `nix` crate will not do. It cannot pass on a real-time signal, and it lacks `PTRACE_LISTEN`, signal masks and the
//! extended registers.

mod registers;
mod tracee;

pub use registers::{Registers, transfer};
pub use tracee::Tracee;
