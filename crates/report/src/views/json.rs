//! The report as JSON.

use crate::model::Report;
use std::io::{self, Write};

/// Writes one line of JSON.
pub fn write(report: &Report, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut out, report)?;
    writeln!(out)
}
