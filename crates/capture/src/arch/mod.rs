//! All of gpuleak's assembly, and what else differs between processors. Each folder has the same files and names.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/calls.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/calls.rs")]
mod calls;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/platform.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/platform.rs")]
mod platform;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/registers.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/registers.rs")]
mod registers;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/stacks.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/stacks.rs")]
mod stacks;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/trampolines.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/trampolines.rs")]
mod trampolines;

pub use calls::*;
pub use platform::*;
pub use registers::*;
pub use stacks::*;
