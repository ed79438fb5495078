//! The text views that only the command shows, one file each.

pub mod check;
pub mod diff;
pub mod held;
pub mod listing;
