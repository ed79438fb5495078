//! Suppression files, in LeakSanitizer's syntax and as editors save them.

use super::Pattern;
use gpuleak_report::model::Verdict;

const MAX_QUOTED_CHARS: usize = 80;

/// One line of a suppression file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suppression {
    /// Counts from 1.
    pub line: usize,
    /// The line, without its comment.
    pub text: String,
    /// The worst finding that it hides: `Leak` or `Unfreed`.
    pub kind: Verdict,
    /// Which stacks it is for.
    pub pattern: Pattern,
}

impl Suppression {
    /// Whether the suppression applies to findings of this `kind`. It never applies to running out of memory.
    pub fn covers(&self, kind: Verdict) -> bool {
        kind == Verdict::Unfreed || (kind, self.kind) == (Verdict::Leak, Verdict::Leak)
    }
}

/// A line that is no suppression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadLine {
    /// Counts from 1.
    pub line: usize,
    /// The start of the line's text.
    pub text: String,
    /// What is wrong, and what to do.
    pub reason: &'static str,
}

impl std::fmt::Display for BadLine {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "line {}: `{}` {}", self.line, self.text, self.reason)
    }
}

impl std::error::Error for BadLine {}

/// Whitespace or an invisible character: joined files keep byte-order marks, and web pages add zero-width spaces.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

/// A `#` inside a word is part of a name, such as C++'s `{lambda()#1}`.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&at: &usize| line[..at].chars().next_back().is_none_or(is_blank);
    let end = line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len());
    line[..end].trim_matches(is_blank)
}

fn parse_line(text: &str) -> Result<(Verdict, Pattern), &'static str> {
    if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err("is not plain text. Save the file as UTF-8");
    }
    if text.contains(|c: char| c.is_control() && c != '\t') {
        return Err("has control characters, such as a terminal's colour codes. Remove them");
    }
    let (kind, pattern) = text.split_once(':').unwrap_or((text, ""));
    let kind = match kind.trim_matches(is_blank).to_ascii_lowercase().as_str() {
        "leak" => Verdict::Leak,
        "unfreed" => Verdict::Unfreed,
        kind if kind.starts_with("oom") => return Err("is refused: running out of memory cannot be suppressed"),
        _ => return Err("is not a suppression. Write leak:PATTERN or unfreed:PATTERN, or start a comment with #"),
    };
    let pattern = Pattern::parse(pattern.trim_matches(is_blank));
    Ok((kind, pattern.ok_or("has no pattern. Name a function, a file or a module after a colon")?))
}

/// Every suppression in a file, or its first bad line.
pub fn parse_suppressions(bytes: &[u8]) -> Result<Vec<Suppression>, BadLine> {
    // A byte-order mark may choose UTF-16. Bad bytes become U+FFFD, which does no harm in a comment.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(without_comment));
    let parse = |(line, text): (usize, &str)| match parse_line(text) {
        Ok((kind, pattern)) => Ok(Suppression { line, text: text.into(), kind, pattern }),
        Err(reason) => Err(BadLine { line, text: text.chars().take(MAX_QUOTED_CHARS).collect(), reason }),
    };
    lines.filter(|(_, text)| !text.is_empty()).map(parse).collect()
}
