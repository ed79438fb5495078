//! What runs inside the watched process and exports no symbol, so that it can be tested without a preload.
//!
//! Each module imports only those above it in this list:
//!
//! 1. [`arch`]: all assembly.
//! 2. [`sys`]: threads, signals, the loader and other things of Linux and glibc.
//! 3. [`stack`], [`python`], [`driver`] and [`messages`]: reading native stacks, CPython, the CUDA driver and error texts.
//! 4. [`recorder`]: from a stack to its site, and from there to the ledger and the recording.
//! 5. [`holders`] and [`hook`]: what keeps arrays alive, and the real function behind a hooked symbol.
//! 6. [`fit`]: lending memory to the program and stopping it, which only `gpuleak fit` asks for.
//! 7. [`process`]: start, signals, exit, and running the reporter.

// Only the hooks use this crate, so its items are documented where there is something to say.
#![allow(missing_docs, clippy::new_without_default, clippy::result_unit_err)]

#[cfg(not(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("gpuleak needs x86-64 or aarch64 Linux with glibc");

pub mod arch;
pub mod driver;
pub mod fit;
pub mod holders;
pub mod hook;
pub mod messages;
pub mod process;
pub mod python;
pub mod recorder;
pub mod stack;
pub mod sys;
