//! One file a subcommand.

pub mod lib;
pub mod report;
pub mod run;
