//! The other files that a module's debug information lies in. blazesym opens whatever has their names, and would wait
//! for ever on a pipe.

use gpuleak_recording::read::open_regular;
use object::{Object, ObjectSection};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where blazesym looks, besides the module's folder.
const DEBUG_FOLDERS: [&str; 2] = ["/usr/lib/debug", "/lib/debug"];
/// The sections that name a file, and where in them the name starts.
const LINKS: [(&str, usize); 3] = [(".gnu_debuglink", 0), (".gnu_debugaltlink", 0), (".debug_sup", 3)];
const MAX_LINK_BYTES: u64 = 8192;
/// A debug file is read in full for its checksum, and a sparse one can have any size.
const MAX_HOLE_BYTES: u64 = 4 << 30;

/// Every place where a file that `path` links to may be looked for. `None` if that cannot be told.
fn linked_from(path: &Path) -> Option<Vec<PathBuf>> {
    let real = path.canonicalize().ok()?;
    let folder = real.parent()?;
    let mut folders = vec![folder.to_owned()];
    for inner in folder.strip_prefix("/").ok()?.ancestors() {
        folders.extend(DEBUG_FOLDERS.map(|root| Path::new(root).join(inner)));
    }
    let cache = object::ReadCache::new(open_regular(path).ok()?);
    let (file, mut places) = (object::File::parse(&cache).ok()?, Vec::new());
    for (section, start) in LINKS.iter().filter_map(|&(name, start)| Some((file.section_by_name(name)?, start))) {
        let is_plain = section.compressed_file_range().ok()?.format == object::CompressionFormat::None;
        let data = (is_plain && section.size() <= MAX_LINK_BYTES).then(|| section.data().ok())??;
        let name = data.get(start..)?.split(|&byte| byte == 0).next().filter(|name| !name.is_empty());
        places.extend(name.into_iter().flat_map(|name| folders.iter().map(|it| it.join(OsStr::from_bytes(name)))));
    }
    Some(places)
}

fn is_ordinary_or_absent(path: &Path) -> bool {
    path.metadata().ok().is_none_or(|it| it.is_file() && it.len().saturating_sub(it.blocks() * 512) <= MAX_HOLE_BYTES)
}

/// Whether the module's debug information can be read without the risk of a hang.
pub fn are_safe(module: &Path) -> bool {
    let mut package = module.as_os_str().to_owned();
    package.push(".dwp");
    // A debug file may link to one more file, which it shares with other debug files.
    let is_safe = |linked: &PathBuf| {
        is_ordinary_or_absent(linked)
            && (!linked.exists() || linked_from(linked).is_some_and(|it| it.iter().all(|it| is_ordinary_or_absent(it))))
    };
    is_ordinary_or_absent(package.as_ref()) && linked_from(module).is_some_and(|places| places.iter().all(is_safe))
}
