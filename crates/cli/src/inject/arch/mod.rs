//! The architecture-specific parts of injection. Both folders have the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as this;
#[cfg(target_arch = "x86_64")]
use x86_64 as this;

pub use this::frame::Frame;
pub use this::thread::{Position, calling, park, undo_interruption};
pub use this::{CODE_BYTES, DELICATE_WAITS, RESTORER, RESTORER_IN, WAITS};
