//! Writing a file that another program may read at any time.

use anyhow::{Context, Result, bail};
use gpuleak_recording::EXTENSION;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Gives `path` this content and `mode`, whatever the umask. After a failure the old file is as it was.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    // A link's target is replaced, not the link.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    if target.extension() == Some(EXTENSION.as_ref()) {
        bail!("{} is a recording's name. Give --output another", path.display());
    }
    let is_special = target.metadata().is_ok_and(|metadata| !metadata.is_file());
    let written = if is_special { fs::write(&target, bytes) } else { write_by_rename(&target, bytes, mode) };
    written.with_context(|| format!("cannot write {}. Name a file in a folder that you can write to", path.display()))
}

fn write_by_rename(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    // The draft's name does not end in .prom, so the textfile collector passes over it.
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
