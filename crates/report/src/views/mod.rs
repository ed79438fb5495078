//! Ways to show a report, one file each.

pub mod full;
pub mod json;
mod page;
pub mod summary;
pub mod words;
