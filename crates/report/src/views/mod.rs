//! Ways to show a report, one file each.

pub mod check;
mod device;
pub mod full;
pub mod json;
pub mod page;
pub mod summary;
pub mod words;
