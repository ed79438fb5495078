//! Hooks on the dynamic loader.

mod dlopen;
mod dlsym;
mod loads;
mod sanitizer;

pub use loads::note_earlier_dlsym;
