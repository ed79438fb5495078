//! LeakSanitizer's patterns: any part of a name, with `*` for any text, `^` for the start and `$` for the end.

use gpuleak_report::model::Frame;
use std::path::Path;

/// A pattern for the names in a frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    prefix: String,
    /// What must occur, in this order, between the prefix and the suffix.
    pieces: Vec<String>,
    suffix: String,
    /// `^name$`: nothing may follow the prefix.
    is_exact: bool,
    /// From `file:line`, which is how reports print a place.
    line: Option<u32>,
    /// Whether the pattern has a `/`. Only then are full paths tried, or `leak:cache` would hide all under `~/.cache`.
    names_a_folder: bool,
}

impl Pattern {
    /// `None` if there is nothing to match.
    pub fn parse(text: &str) -> Option<Self> {
        let numbered = text.rsplit_once(':').and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
        let (text, line) = numbered.unwrap_or((text, None));
        let (text, at_start) = text.strip_prefix('^').map_or((text, false), |rest| (rest, true));
        let (text, at_end) = text.strip_suffix('$').map_or((text, false), |rest| (rest, true));
        let mut pieces = text.split('*');
        let prefix = if at_start { pieces.next() } else { None };
        let suffix = if at_end { pieces.next_back() } else { None };
        (!text.is_empty()).then(|| Self {
            prefix: prefix.unwrap_or_default().into(),
            suffix: suffix.unwrap_or_default().into(),
            is_exact: at_end && suffix.is_none(),
            pieces: pieces.filter(|piece| !piece.is_empty()).map(String::from).collect(),
            line,
            names_a_folder: text.contains('/'),
        })
    }

    /// Takes linear time: the earliest place for each piece is the best, so nothing is tried twice.
    pub fn matches(&self, name: &str) -> bool {
        let middle = name.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.suffix));
        let rest = middle.and_then(|middle| {
            self.pieces.iter().try_fold(middle, |rest, piece| Some(rest.split_once(piece.as_str())?.1))
        });
        rest.is_some_and(|rest| !self.is_exact || rest.is_empty())
    }

    /// Whether it matches the frame's function, file or module.
    pub fn matches_frame(&self, frame: &Frame) -> bool {
        let is_in = |name: Option<&str>| name.is_some_and(|name| self.matches(name));
        let is_in_path = |path: Option<&str>| self.names_a_folder && is_in(path);
        let is_in_file = is_in(frame.file.as_deref()) || is_in_path(frame.path.as_deref().and_then(Path::to_str));
        let module = frame.module.as_deref();
        let is_in_module = || is_in(module.and_then(|module| module.rsplit('/').next())) || is_in_path(module);
        match self.line {
            Some(line) => frame.line == Some(line) && is_in_file,
            None => is_in_file || is_in(frame.function.as_deref()) || is_in_module(),
        }
    }
}
