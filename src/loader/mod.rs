//! Getting between the program and its libraries, and finding what lies behind a hook.

#[macro_use]
mod hooks;
mod dlsym;
pub mod entry;
pub mod lookup;
pub mod modules;

pub use hooks::{Call, Out};
