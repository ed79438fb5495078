//! The shapes of a processor's frames: the rule for each, and the step to its caller.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::{Registers, Rule};
