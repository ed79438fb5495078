//! What the user's Python source says about a holder: which line stores into it, and whether it is needed again.
//!
//! This goes by names and indentation alone. Where that leaves a doubt, a variable counts as needed.

use super::NamedRecording;
use crate::model::{CodeOrigin, Frame, Place, Stack};
use std::ops::Range;
use std::sync::Arc;

const STORING_METHODS: [&str; 9] =
    ["append", "appendleft", "extend", "add", "put", "put_nowait", "insert", "setdefault", "update"];

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn without_comment(line: &str) -> &str {
    let is_outside_quotes =
        |&at: &usize| ['"', '\''].iter().all(|&quote| line[..at].matches(quote).count().is_multiple_of(2));
    &line[..line.match_indices('#').map(|(at, _)| at).find(is_outside_quotes).unwrap_or(line.len())]
}

/// What follows each mention of `name`.
fn after_mentions<'a>(line: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let line = without_comment(line);
    let is_whole = move |&at: &usize| !line[..at].ends_with(is_word) && !line[at + name.len()..].starts_with(is_word);
    line.match_indices(name).map(|(at, _)| at).filter(is_whole).map(move |at| &line[at + name.len()..])
}

fn mentions(line: &str, name: &str) -> bool {
    after_mentions(line, name).next().is_some()
}

/// The two sides of a statement that only binds names or attributes.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (targets, value) = without_comment(line).split_once('=')?;
    (targets.chars().all(|c| is_word(c) || " \t,.".contains(c)) && !value.starts_with('=')).then_some((targets, value))
}

/// Whether a line gives `name` a new value without using the old one.
fn rebinds(line: &str, name: &str) -> bool {
    assignment(line)
        .is_some_and(|(targets, value)| targets.split(',').any(|it| it.trim() == name) && !mentions(value, name))
}

fn stores_into(line: &str, name: &str) -> bool {
    let is_store = |mut rest: &str| {
        let is_element = rest.starts_with('[');
        while rest.starts_with('[') {
            rest = rest.split_once(']').map_or("", |(_, rest)| rest.trim_start_matches(']'));
        }
        let method = rest.strip_prefix('.').and_then(|call| call.split_once('('));
        let rest = rest.trim_start();
        method.is_some_and(|(method, _)| STORING_METHODS.contains(&method))
            || rest.starts_with("+=")
            || is_element && rest.starts_with('=') && !rest.starts_with("==")
    };
    after_mentions(line, name).any(is_store)
        || assignment(line).is_some_and(|(targets, value)| mentions(targets, name) && mentions(value, name))
}

fn indent(line: &str) -> Option<usize> {
    let code = without_comment(line).trim_start();
    (!code.is_empty() && !code.starts_with([')', ']', '}'])).then(|| line.len() - line.trim_start().len())
}

/// The lines that `at` lies inside, such as `for` and `def`, innermost first.
fn headers(lines: &[String], at: usize) -> impl Iterator<Item = usize> {
    let mut depth = lines.get(at).and_then(|line| indent(line)).unwrap_or(0);
    (0..at.min(lines.len()))
        .rev()
        .filter(move |&index| indent(&lines[index]).filter(|&own| own < depth).inspect(|&own| depth = own).is_some())
}

fn block_of(lines: &[String], header: usize) -> Range<usize> {
    let is_outside = |&index: &usize| indent(&lines[index]).is_some_and(|own| Some(own) <= indent(&lines[header]));
    header..(header + 1..lines.len()).find(is_outside).unwrap_or(lines.len())
}

fn starts_with(line: &str, keyword: &str) -> bool {
    line.trim_start().trim_start_matches("async ").strip_prefix(keyword).is_some_and(|rest| rest.starts_with(' '))
}

fn function_around(lines: &[String], at: usize) -> Option<usize> {
    headers(lines, at).find(|&header| starts_with(&lines[header], "def"))
}

/// Whether the value that the variable `name` has at line `at` is never used again.
pub fn is_dead(lines: &[String], at: usize, name: &str) -> bool {
    let Some(at) = (0..=at).rfind(|&index| lines.get(index).is_some_and(|_| !is_continued(&lines[..index]))) else {
        return false;
    };
    let function = function_around(lines, at);
    let scope = function.map_or(0..lines.len(), |header| block_of(lines, header));
    let (mut own, mut in_other_functions) = (Vec::new(), Vec::new());
    for index in scope.clone().filter(|&index| mentions(&lines[index], name) && Some(index) != function) {
        match function_around(lines, index).filter(|&inner| Some(inner) != function) {
            Some(inner) => in_other_functions.push(inner),
            None if starts_with(&lines[index], "def") || starts_with(&lines[index], "del") => {}
            None if lines[index].contains("lambda") => return false,
            None => own.push(index),
        }
    }
    let has_its_own = |&header: &usize| {
        let body = &lines[block_of(lines, header)];
        let is_outer =
            |line: &String| mentions(line, name) && (starts_with(line, "global") || starts_with(line, "nonlocal"));
        (mentions(&body[0], name) || body.iter().any(|line| rebinds(line, name))) && !body.iter().any(is_outer)
    };
    let loops = headers(lines, at)
        .filter(|&it| scope.contains(&it) && ["for", "while"].iter().any(|word| starts_with(&lines[it], word)));
    let starts_anew = |range: Range<usize>| {
        own.iter().find(|index| range.contains(index)).is_none_or(|&first| rebinds(&lines[first], name))
    };
    let is_rebound_here = own.contains(&at) && rebinds(&lines[at], name);
    let mut turns = loops.map(|header| header..at);
    !own.is_empty()
        && in_other_functions.iter().all(has_its_own)
        && (is_rebound_here || starts_anew(at..scope.end) && turns.all(starts_anew))
}

/// Whether a bracket is open after these lines. Only the last few are looked at.
fn is_continued(before: &[String]) -> bool {
    let balance = |line: &String| {
        let code = without_comment(line);
        code.matches(['(', '[', '{']).count() as i64 - code.matches([')', ']', '}']).count() as i64
    };
    let mut open = 0;
    before.iter().rev().take(20).any(|line| {
        open += balance(line);
        open > 0
    })
}

/// The frames of the user's own Python, innermost first, each with the index of its line.
pub fn own_frames(stack: &Stack) -> impl DoubleEndedIterator<Item = (&Frame, usize)> {
    let own = stack.iter().filter(|frame| frame.origin == CodeOrigin::User && frame.module.is_none());
    own.filter_map(|frame| Some((&**frame, (frame.line? as usize).checked_sub(1)?)))
}

/// A line that stores into a holder.
pub struct Store {
    pub place: Arc<Place>,
    /// It is in a function that the same file registers as a hook.
    pub is_in_hook: bool,
}

/// The line, in the files of `stack`, that stores into the holder at `path`. The nearest after the allocation wins.
pub fn store_into(run: &NamedRecording, stack: &Stack, path: &str) -> Option<Store> {
    let last_word =
        |text: &'_ str| text.rsplit(|c| !is_word(c)).next().filter(|word| !word.is_empty()).map(String::from);
    path.split("[*]").filter_map(last_word).find_map(|name| {
        own_frames(stack).find_map(|(frame, at)| {
            let (lines, at) = (run.code.lines(frame), at.min(run.code.lines(frame).len()));
            let index = (at..lines.len()).chain((0..at).rev()).find(|&index| stores_into(&lines[index], &name))?;
            let is_registered = |header: usize| {
                let function = lines[header].split('(').next().and_then(last_word).unwrap_or_default();
                lines.iter().any(|line| line.contains("_hook(") && !function.is_empty() && mentions(line, &function))
            };
            let mut functions = headers(lines, index).filter(|&header| starts_with(&lines[header], "def"));
            let is_in_hook = lines[index].contains("_hook(") || functions.any(is_registered);
            Some(Store { place: Arc::new(run.code.place(frame, index)), is_in_hook })
        })
    })
}

/// The last line up to the allocation that makes a stream, if it runs anew for each call or turn of a loop.
pub fn new_stream(run: &NamedRecording, stack: &Stack) -> Option<Arc<Place>> {
    own_frames(stack).find_map(|(frame, at)| {
        let lines = run.code.lines(frame);
        let repeats = |&header: &usize| ["def", "for", "while"].iter().any(|word| starts_with(&lines[header], word));
        let mut inside = (headers(lines, at).find(repeats)?..=at).rev();
        let index =
            inside.find(|&index| lines.get(index).is_some_and(|line| without_comment(line).contains("Stream(")))?;
        Some(Arc::new(run.code.place(frame, index)))
    })
}

/// Whether the user's code that calls the model takes gradients later in the same loop or function.
pub fn calls_backward(run: &NamedRecording, stack: &Stack) -> bool {
    own_frames(stack).filter(|(frame, _)| frame.function.as_deref() != Some("forward")).take(1).any(|(frame, at)| {
        let lines = run.code.lines(frame);
        let Some(innermost) = (at < lines.len())
            .then(|| headers(lines, at).find(|&it| starts_with(&lines[it], "for") || starts_with(&lines[it], "def")))
        else {
            return false;
        };
        let end = innermost.map_or(lines.len(), |header| block_of(lines, header).end);
        lines[at..end.max(at)]
            .iter()
            .any(|line| [".backward(", "autograd.grad("].iter().any(|call| without_comment(line).contains(call)))
    })
}

/// The last line before `at` that mentions `name`.
pub fn last_mention(lines: &[String], at: usize, name: &str) -> Option<usize> {
    (0..at.min(lines.len())).rfind(|&index| mentions(&lines[index], name) && !starts_with(&lines[index], "del"))
}

#[cfg(test)]
mod tests {
    use super::{is_dead, stores_into};

    /// Whether `x` is dead at the line that has `fail`.
    fn dead(source: &str) -> bool {
        let lines: Vec<_> = source.split('|').map(String::from).collect();
        is_dead(&lines, lines.iter().position(|line| line.contains("fail")).unwrap_or(0), "x")
    }

    #[test]
    fn a_variable_is_dead_if_nothing_can_use_it_again() {
        for source in [
            "x = load()|use(x)|for step in steps:|  fail()  # x",
            "for trial in trials:|  x = fail()|  use(x)",
            "for trial in trials:|  fail()|  x = new()|  use(x)",
            "def f(x):|  use(x)|x = load()|fail()",
            "def main():|  x = load()|  fail()|def other():|  use(x)",
        ] {
            assert!(dead(source), "{source}");
        }
    }

    #[test]
    fn a_later_use_a_loop_or_a_function_keeps_it_needed() {
        for source in [
            "x = load()|fail()|use(x)",
            "x = load()|for step in steps:|  use(x)|  fail()",
            "x = load()|def f():|  use(x)|fail()",
            "x = load()|y = f(x,|      fail())",
            "x = load()|x = fail(x)",
            "fail()",
        ] {
            assert!(!dead(source), "{source}");
        }
    }

    #[test]
    fn stores_are_told_from_other_mentions() {
        for line in ["x.append(y)", "a[k] = self.x[i] = y", "x[k[0]].append(y)", "x += y", "y, x = rnn(a, x)"] {
            assert!(stores_into(line, "x"), "{line}");
        }
        for line in ["x = []", "xs.append(y)", "x.pop()", "if x[0] == 1:", "f(x=x)", "y = 1  # x += 1"] {
            assert!(!stores_into(line, "x"), "{line}");
        }
    }
}
