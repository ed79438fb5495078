//! `libgpuleak.so`: all that runs inside the watched process.
//!
//! [`loader`] routes calls to the hooks in [`cuda`] and [`pools`]. Those tell the [`recorder`], which takes a
//! [`stack`], keeps the ledger and updates the recording. [`process`] starts the reporter when the process ends.
//! `docs/architecture.md` gives the reasons.

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
compile_error!("gpuleak needs x86-64 Linux with glibc");

#[macro_use]
mod loader;

mod api;
mod cuda;
mod pools;
mod process;
mod python;
mod recorder;
mod stack;
mod thread;
