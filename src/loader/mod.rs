//! Getting between the program and its libraries, and finding what lies behind a hook.

#[macro_use]
mod hooks;
pub mod bypass;
mod dlopen;
mod dlsym;
pub mod entry;
pub mod find_object;
pub mod jump;
pub mod lookup;
pub mod modules;
mod sanitizer;

pub use hooks::{Call, Out};
