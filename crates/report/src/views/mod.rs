//! Ways to show a report, one file each.

pub mod check;
pub mod colour;
mod device;
pub mod diff;
pub mod full;
pub mod held;
pub mod job;
pub mod json;
pub mod listing;
pub mod one_line;
pub mod page;
pub mod summary;
pub mod words;
