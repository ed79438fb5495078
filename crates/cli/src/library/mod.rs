//! Finding `libgpuleak.so`.

mod cache;

use anyhow::{Context, Result};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const NAME: &str = "libgpuleak.so";

/// The library itself, in a command that `cargo install` built.
#[cfg(carries_library)]
static CARRIED: Option<&[u8]> = Some(include_bytes!(env!("CARRIED_LIBRARY")));
#[cfg(not(carries_library))]
static CARRIED: Option<&[u8]> = None;

/// Whether the loader splits `LD_PRELOAD` at this byte. It has no way to quote one.
pub fn is_separator(byte: &u8) -> bool {
    b" :".contains(byte)
}

fn fits_in_preload(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(is_separator)
}

/// An absolute path to the library that `LD_PRELOAD` can hold.
pub fn path() -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot tell where the gpuleak command is")?;
    let folder = program.parent().context("the gpuleak command is in no folder")?;
    if let Some(library) = CARRIED {
        return cache::store(library, folder);
    }
    let found =
        [folder.join(NAME), folder.join("../lib").join(NAME)].into_iter().find_map(|path| path.canonicalize().ok());
    let path = found.with_context(|| {
        format!("{NAME} is not in {}. Copy it there; `cargo build --release` makes both", folder.display())
    })?;
    if fits_in_preload(&path) {
        return Ok(path);
    }
    cache::store(&std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?, folder)
}
