//! Quoting source lines.

use gpuleak_recording::read::{Recording, open_regular};
use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARS: usize = 200;

pub struct Sources {
    started: SystemTime,
    files: HashMap<PathBuf, Vec<String>>,
    /// Files that are not quoted, because their lines may have moved.
    pub edited: BTreeSet<String>,
}

fn lines_of(text: &str) -> Vec<String> {
    text.trim_start_matches('\u{feff}').lines().map(|line| line.trim().chars().take(MAX_LINE_CHARS).collect()).collect()
}

impl Sources {
    pub fn of(recording: &Recording) -> Self {
        // The start was rounded down to a millisecond.
        let started =
            SystemTime::UNIX_EPOCH + Duration::from_millis(recording.process.started_unix_ms.saturating_add(1));
        let cells = recording.notes.cells.values().map(|cell| (PathBuf::from(&cell.file), lines_of(&cell.text)));
        Self { started, files: cells.collect(), edited: BTreeSet::new() }
    }

    fn read(&mut self, path: &Path) -> Option<Vec<String>> {
        let file = open_regular(path).ok()?;
        let metadata = file.metadata().ok()?;
        if metadata.modified().ok()? > self.started {
            self.edited.insert(path.display().to_string());
            return None;
        }
        let mut bytes = Vec::new();
        file.take(metadata.len().min(MAX_FILE_BYTES)).read_to_end(&mut bytes).ok()?;
        Some(lines_of(&String::from_utf8_lossy(&bytes)))
    }

    pub fn quote(&mut self, path: &Path, line: u32) -> Option<String> {
        if !self.files.contains_key(path) {
            let lines = self.read(path).unwrap_or_default();
            self.files.insert(path.into(), lines);
        }
        self.files[path].get((line as usize).checked_sub(1)?).cloned()
    }
}
