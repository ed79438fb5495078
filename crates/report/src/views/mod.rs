//! Ways to show a report, one file each.

pub mod check;
mod device;
pub mod diff;
pub mod full;
mod job;
pub mod json;
pub mod listing;
pub mod one_line;
pub mod page;
pub mod summary;
pub mod words;
