//! Text under construction. Every line is sanitised here, so no name from the program can inject terminal escapes.

use crate::words::printable;
use std::fmt::Display;

const COLUMNS: usize = 120;
const INDENT: &str = "  ";
/// A source line keeps this many characters, however long the path before it is.
const LEAST_SOURCE: usize = 24;

/// Lines of text.
#[derive(Default)]
pub struct Page(String);

fn width(text: &str) -> usize {
    text.trim_end().chars().count()
}

/// The pieces that stay on one line: clauses, the words of a clause that is too long, and a command at the end.
fn pieces(text: &str, room: usize) -> impl Iterator<Item = &str> {
    let (prose, command) = text.split_at(text.find(": gpuleak ").map_or(text.len(), |colon| colon + 2));
    let clauses = prose.split_inclusive(". ").flat_map(move |sentence| split_if_wider(sentence, room, "; "));
    clauses.flat_map(move |clause| split_if_wider(clause, room, " ")).chain([command])
}

fn split_if_wider<'a>(text: &'a str, room: usize, separator: &str) -> Vec<&'a str> {
    if width(text) <= room { vec![text] } else { text.split_inclusive(separator).collect() }
}

impl Page {
    /// Adds a line, indented by `depth` steps.
    pub fn line(&mut self, depth: usize, text: impl Display) {
        self.0.extend(std::iter::repeat_n(INDENT, depth));
        self.0.push_str(printable(&text.to_string()).trim_end());
        self.0.push('\n');
    }

    /// Fills lines with `pieces`. The first line starts with `label`, and the others are indented as far.
    fn fill<'a>(&mut self, depth: usize, label: &str, pieces: impl Iterator<Item = &'a str>) {
        let (mut line, hanging) = (label.to_owned(), label.chars().count());
        for (index, piece) in pieces.filter(|piece| !piece.is_empty()).enumerate() {
            if index > 0 && depth * INDENT.len() + line.chars().count() + width(piece) > COLUMNS {
                self.line(depth, std::mem::replace(&mut line, " ".repeat(hanging)));
            }
            line.push_str(piece);
        }
        self.line(depth, line);
    }

    /// Sentences, wrapped between them where that is possible. A `gpuleak` command is never broken, so that it can be pasted.
    pub fn prose(&mut self, depth: usize, label: &str, text: impl Display) {
        let room = COLUMNS.saturating_sub(depth * INDENT.len() + label.chars().count());
        self.fill(depth, label, pieces(&printable(&text.to_string()), room));
    }

    /// A list separated by commas, wrapped under its first item.
    pub fn list(&mut self, depth: usize, heading: &str, items: &[String]) {
        let comma = |index: usize| if index + 1 < items.len() { ", " } else { "" };
        let items: Vec<_> = items.iter().enumerate().map(|(index, item)| printable(item) + comma(index)).collect();
        self.fill(depth, heading, items.iter().map(String::as_str));
    }

    /// A line whose `rest`, such as source code, is cut at the right margin.
    pub fn clipped(&mut self, depth: usize, start: impl Display, rest: &str) {
        let (start, rest) = (printable(&start.to_string()), printable(rest));
        let room = COLUMNS.saturating_sub(depth * INDENT.len() + start.chars().count()).max(LEAST_SOURCE);
        let rest = if width(&rest) <= room { rest } else { rest.chars().take(room - 3).chain("...".chars()).collect() };
        self.line(depth, start + &rest);
    }

    /// Separates paragraphs.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// The text.
    pub fn finish(self) -> String {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::{COLUMNS, Page};

    fn lines(write: impl FnOnce(&mut Page)) -> Vec<String> {
        let mut page = Page::default();
        write(&mut page);
        page.finish().lines().map(String::from).collect()
    }

    #[test]
    fn prose_breaks_between_sentences_and_then_between_words() {
        let (short, long) = ("word ".repeat(14) + "end.", "wörd ".repeat(30) + "end.");
        let wrapped = lines(|page| page.prose(1, "Fix: ", format!("{short} {short}")));
        assert_eq!(wrapped, [format!("  Fix: {short}"), format!("       {short}")]);
        let wrapped = lines(|page| page.prose(0, "", &long));
        assert_eq!((wrapped[0].chars().count(), wrapped.join(" ")), (COLUMNS - 1, long));
    }

    #[test]
    fn a_command_stays_whole() {
        let command = format!("gpuleak fit python -c 'a. b; c' {}", "--flag ".repeat(30).trim_end());
        assert_eq!(lines(|page| page.prose(0, "", format!("Run: {command}"))), ["Run:", &command]);
    }

    #[test]
    fn source_is_cut_but_never_its_position() {
        let cut = |position: &str| lines(|page| page.clipped(1, position, &"é".repeat(200))).remove(0);
        assert_eq!(cut("a.py:1 "), format!("  a.py:1 {}...", "é".repeat(COLUMNS - 12)));
        assert!(cut(&"p".repeat(200)).starts_with(&format!("  {}éé", "p".repeat(200))));
    }
}
