//! Colour, for terminals only.

use crate::model::Verdict;
use std::io::IsTerminal;

fn is_wanted_on(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

/// `text` with its first line in the verdict's colour, if that suits the stream that it is for.
pub fn with_headline(text: String, verdict: Verdict, stream: &impl IsTerminal) -> String {
    let colour = match verdict {
        Verdict::Healthy => 32,
        Verdict::Unfreed | Verdict::Unknown => 33,
        _ => 31,
    };
    match text.split_once('\n') {
        Some((headline, rest)) if is_wanted_on(stream) => format!("\x1b[1;{colour}m{headline}\x1b[0m\n{rest}"),
        _ => text,
    }
}
