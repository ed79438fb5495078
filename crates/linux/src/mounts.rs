//! Whether a folder is on a network file system, found without touching that file system, which may hang.

use std::path::{Component, Path, PathBuf};

/// Prefixes of types as `/proc/self/mountinfo` gives them. What lies behind `autofs` or FUSE is usually remote too.
const REMOTE_TYPES: [&str; 16] = [
    "nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb", "9p", "panfs", "wekafs", "afs", "pvfs2", "dvs",
    "virtiofs", "autofs", "fuse",
];
const MAX_LINKS: u32 = 40;

/// The mount points, each with whether it is remote. Later ones cover earlier ones.
pub struct Mounts(Vec<(PathBuf, bool)>);

impl Mounts {
    /// Reads this process's mount table.
    pub fn read() -> Self {
        Self::parse(&crate::proc::text("/proc/self/mountinfo").unwrap_or_default())
    }

    fn parse(table: &str) -> Self {
        let mount = |line: &str| {
            let (place, kind) = line.split_once(" - ")?;
            let point = place.split(' ').nth(4)?.replace("\\040", " ");
            // A rootless container's own files are behind FUSE.
            let is_overlay = kind.starts_with("fuse.fuse-overlayfs");
            Some((point.into(), !is_overlay && REMOTE_TYPES.iter().any(|remote| kind.starts_with(remote))))
        };
        Self(table.lines().filter_map(mount).collect())
    }

    fn covers_remotely(&self, path: &Path) -> bool {
        let above = self.0.iter().filter(|(point, _)| path.starts_with(point));
        above.max_by_key(|(point, _)| point.as_os_str().len()).is_some_and(|&(_, is_remote)| is_remote)
    }

    /// Whether the absolute `path`, which need not exist, is remote. Links are followed while they are local.
    pub fn is_remote(&self, path: &Path) -> bool {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            match self.follow_first_link(&path) {
                Ok(further) => path = further,
                Err(plain) => return self.covers_remotely(&plain),
            }
        }
        false
    }

    /// `Ok` with the path's first local symlink resolved, or `Err` with the normalised path if it has no such link.
    fn follow_first_link(&self, path: &Path) -> Result<PathBuf, PathBuf> {
        let (mut reached, mut rest) = (PathBuf::new(), path.components());
        while let Some(component) = rest.next() {
            if component == Component::ParentDir {
                reached.pop();
                continue;
            }
            let next = reached.join(component);
            if !self.covers_remotely(&next)
                && let Ok(target) = next.read_link()
            {
                return Ok(reached.join(target).join(rest));
            }
            reached = next;
        }
        Err(reached)
    }
}

#[cfg(test)]
mod tests {
    use super::Mounts;
    use std::path::Path;

    const TABLE: &str = "\
22 1 8:1 / / rw - ext4 /dev/sda1 rw
30 22 0:40 / /shared\\040home rw shared:5 - nfs4 server:/home rw
31 22 0:41 / /scratch rw - lustre mds@tcp:/scratch rw
32 31 0:42 / /scratch/ssd rw - xfs /dev/nvme0n1 rw";

    #[test]
    fn the_innermost_mount_decides() {
        let paths = ["/shared home/a", "/scratch/a", "/scratch/ssd/a", "/scratch2", "/scratch/../a"];
        let remote = paths.map(|path| Mounts::parse(TABLE).is_remote(Path::new(path)));
        assert_eq!(remote, [true, true, false, false, false]);
    }

    #[test]
    fn links_are_followed() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        std::os::unix::fs::symlink("/scratch/me", folder.path().join("runs"))?;
        std::os::unix::fs::symlink("loop", folder.path().join("loop"))?;
        let remote = ["runs/out", "loop/out"].map(|path| Mounts::parse(TABLE).is_remote(&folder.path().join(path)));
        assert_eq!(remote, [true, false]);
        Ok(())
    }
}
