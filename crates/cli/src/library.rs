//! Finding `libgpuleak.so`.

use anyhow::{Context, Result};
use std::path::PathBuf;

const NAME: &str = "libgpuleak.so";

/// The library's absolute path.
pub fn path() -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot tell where the gpuleak command is")?;
    let folder = program.parent().context("the gpuleak command is in no folder")?;
    let found =
        [folder.join(NAME), folder.join("../lib").join(NAME)].into_iter().find_map(|path| path.canonicalize().ok());
    found.with_context(|| {
        format!("{NAME} is not in {}. Copy it there; `cargo build --release` makes both", folder.display())
    })
}
