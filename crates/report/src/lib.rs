//! Turns recordings into reports. Each module imports only those above it in this list:
//!
//! 1. [`model`] and [`words`]: the report as data, and figures in words.
//! 2. `source` and [`symbols`]: the user's code, and the names of stacks.
//! 3. `named`: a recording with those names.
//! 4. `accounting`: totals and lists.
//! 5. `diagnosis`: verdicts and findings.
//! 6. `fit`: what would fit.
//! 7. `process`, [`views`] and `announce`: the whole report, its texts, and telling the user.

#![forbid(unsafe_code)]

mod accounting;
mod announce;
mod diagnosis;
mod fit;
mod group;
pub mod model;
mod named;
mod process;
mod source;
pub mod symbols;
pub mod views;
pub mod words;

pub use accounting::card::drivers_allowance_bytes;
pub use accounting::errors::{events as out_of_memory_events, unrecovered_error};
pub use accounting::job::report_on;
pub use announce::{announce, leave_reports, publish_copy};
pub use diagnosis::advice::for_holder as holder_remedy;
pub use fit::{MOST_RUNS, Outline, Search};
pub use group::grouped;
pub use process::{diagnose, outline};
pub use words::printable;
