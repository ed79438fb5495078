//! Text under construction. Every line passes through here, so no name from the program can act on a terminal.

use crate::words::printable;
use std::fmt::Display;

/// Lines of text.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Adds a line, indented by `depth` steps.
    pub fn line(&mut self, depth: usize, text: impl Display) {
        self.0.extend(std::iter::repeat_n("  ", depth));
        self.0.push_str(printable(&text.to_string()).trim_end());
        self.0.push('\n');
    }

    /// A list separated by commas, wrapped under its first item.
    pub fn list(&mut self, depth: usize, heading: &str, items: &[String]) {
        const WIDTH: usize = 110;
        let mut line = heading.to_owned();
        for (index, item) in items.iter().enumerate() {
            if line.len() + item.len() > WIDTH && index > 0 {
                self.line(depth, std::mem::replace(&mut line, " ".repeat(heading.len())));
            }
            line.extend([item.as_str(), if index + 1 < items.len() { ", " } else { "" }]);
        }
        self.line(depth, line);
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
