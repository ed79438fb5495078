//! Writing a file that another program may read at any time.

use anyhow::{Context, Result, bail};
use gpuleak_linux::files::Draft;
use gpuleak_linux::host;
use gpuleak_recording::EXTENSION;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Gives `path` this content and `mode`, whatever the umask. After a failure the old file is as it was.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    if let Some(link) = foreign_link_at(path) {
        bail!("{} is a link that another user made. Remove it, or name another file", link.display());
    }
    // A link's target is replaced, not the link.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    if target.extension() == Some(EXTENSION.as_ref()) && (target.exists() || !bytes.starts_with(b"GPULEAK")) {
        bail!("{} is a recording's name. Give --output another", path.display());
    }
    let is_special = target.metadata().is_ok_and(|metadata| !metadata.is_file());
    let written = if is_special { fs::write(&target, bytes) } else { write_by_rename(&target, bytes, mode) };
    written.with_context(|| format!("cannot write {}. Name a file in a folder that you can write to", path.display()))
}

/// The first symlink along `path`'s chain that another user made. Such a link could lead to any file of ours.
fn foreign_link_at(path: &Path) -> Option<PathBuf> {
    const MAX_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let is_foreign = |it: fs::Metadata| it.is_symlink() && ![0, host::user_id()].contains(&it.uid());
    let mut chain = std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS);
    chain.find(|link| link.symlink_metadata().is_ok_and(is_foreign))
}

fn write_by_rename(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = Draft::write(path.parent().unwrap_or(path), |out| out.write_all(bytes))?;
    draft.file.set_permissions(Permissions::from_mode(mode))?;
    draft.file.sync_all()?;
    draft.replace(path)
}
