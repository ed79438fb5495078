//! What several of gpuleak's crates need of Linux.

mod cancel;
pub mod files;
pub mod hint;
pub mod host;
pub mod mounts;
pub mod proc;
pub mod wait;

pub use cancel::Uncancellable;
