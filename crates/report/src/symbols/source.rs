//! Quoting source lines. A recording can name any file, so for someone else's recording private files are withheld.

use crate::source::{Code, quote};
use gpuleak_linux::host;
use gpuleak_recording::read::{Recording, open_regular};
use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The budget for all the source of one recording, including the overhead of each line and of each file lookup.
const MAX_BYTES: usize = 64 << 20;
const LINE_COST_BYTES: usize = 48;
const FILE_COST_BYTES: usize = 4096;

/// The source files that have been read.
pub struct Sources {
    started: SystemTime,
    maker: Option<u32>,
    allowed_folders: Vec<PathBuf>,
    bytes_left: usize,
    files: HashMap<PathBuf, Vec<String>>,
    /// Files that are not quoted, because their lines may have moved.
    pub edited: BTreeSet<String>,
    /// Files that are not quoted, because they are private and the recording could be anyone's.
    pub withheld: BTreeSet<String>,
}

/// Whether every user of the machine can read the file, whose path has no links.
fn is_public(path: &Path, file: &Metadata) -> bool {
    let is_open = |folder: &Path| folder.metadata().is_ok_and(|folder| folder.mode() & 0o001 != 0);
    file.mode() & 0o004 != 0 && path.ancestors().skip(1).all(is_open)
}

impl Sources {
    /// Private files may be quoted if they are in the folders among `own`, which the reader named.
    pub fn of(recording: &Recording, own: &[String]) -> Self {
        // The recorded start time was rounded down to a millisecond, so add one.
        let started =
            SystemTime::UNIX_EPOCH + Duration::from_millis(recording.process.started_unix_ms.saturating_add(1));
        let folders = own.iter().filter(|name| name.contains('/'));
        let mut sources = Self {
            started,
            maker: recording.maker,
            allowed_folders: folders.filter_map(|folder| Path::new(folder).canonicalize().ok()).collect(),
            bytes_left: MAX_BYTES,
            files: HashMap::new(),
            edited: BTreeSet::new(),
            withheld: BTreeSet::new(),
        };
        for cell in recording.notes.cells.values() {
            let lines = sources.lines_of(&cell.text);
            sources.files.insert(PathBuf::from(&cell.file), lines);
        }
        for ((file, line), text) in &recording.notes.cell_lines {
            let lines = sources.files.get_mut(Path::new(file));
            lines
                .and_then(|lines| lines.get_mut((*line as usize).wrapping_sub(1)))
                .into_iter()
                .for_each(|it| it.clone_from(text));
        }
        sources
    }

    fn spend(&mut self, bytes: usize) -> bool {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        self.bytes_left > 0
    }

    fn lines_of(&mut self, text: &str) -> Vec<String> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let affordable = lines.take_while(|line| self.spend(line.len() + LINE_COST_BYTES));
        affordable.map(|line| line.trim_end().into()).collect()
    }

    fn may_quote(&self, path: &Path, file: &Metadata) -> bool {
        if self.maker.is_some_and(|maker| maker == host::user_id() || maker == file.uid()) {
            return true;
        }
        path.canonicalize().is_ok_and(|real| {
            // A symlink may have been repointed since the file was opened.
            let is_same = real.symlink_metadata().is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()));
            is_same && (is_public(&real, file) || self.allowed_folders.iter().any(|folder| real.starts_with(folder)))
        })
    }

    fn read(&mut self, path: &Path) -> Option<Vec<String>> {
        let file = self.spend(FILE_COST_BYTES).then(|| open_regular(path).ok())??;
        let metadata = file.metadata().ok()?;
        if !self.may_quote(path, &metadata) {
            self.withheld.insert(path.display().to_string());
            return None;
        }
        if metadata.modified().ok()? > self.started {
            self.edited.insert(path.display().to_string());
            return None;
        }
        let mut bytes = Vec::new();
        file.take(metadata.len().min(MAX_FILE_BYTES)).read_to_end(&mut bytes).ok()?;
        Some(self.lines_of(&String::from_utf8_lossy(&bytes)))
    }

    /// A line's text, with any secret masked.
    pub fn quote(&mut self, path: &Path, line: u32) -> Option<String> {
        if !self.files.contains_key(path) {
            let lines = self.read(path).unwrap_or_default();
            self.files.insert(path.into(), lines);
        }
        Some(quote(self.files[path].get((line as usize).checked_sub(1)?)?))
    }

    /// The text of those of `paths` that may be quoted. The others are left out silently.
    pub(super) fn into_code<'a>(mut self, paths: impl Iterator<Item = &'a Path>) -> Code {
        paths.for_each(|path| _ = self.quote(path, 1));
        Code::new(self.files)
    }
}
