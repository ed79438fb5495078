//! `gpuleak lib`.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

pub fn execute() -> anyhow::Result<ExitCode> {
    io::stdout().write_all(&[crate::library::path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
