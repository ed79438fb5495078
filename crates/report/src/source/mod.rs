//! The user's source, and what its syntax says: which line stores into a container, and whether a variable is needed again.

mod liveness;
mod syntax;

pub use liveness::Liveness;

use crate::model::{CodeOrigin, Frame, Place, Stack};
use gpuleak_secrets::mask_source;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use syntax::Python;

const MAX_LINE_CHARS: usize = 200;

/// A line as a report shows it, with any secret masked.
pub(crate) fn quote(line: &str) -> String {
    // Cut where the unmasked line would be cut, so that the quote matches an unmasked baseline's quote after masking.
    let length = mask_source(&line.trim().chars().take(MAX_LINE_CHARS).collect::<String>()).chars().count();
    mask_source(line.trim()).chars().take(length).collect()
}

/// The frames of the user's own Python, innermost first, each with the index of its line.
fn own_frames(stack: &Stack) -> impl DoubleEndedIterator<Item = (&Frame, usize)> {
    let own = stack.iter().filter(|frame| frame.origin == CodeOrigin::User && frame.module.is_none());
    own.filter_map(|frame| Some((&**frame, (frame.line? as usize).checked_sub(1)?)))
}

/// A line that stores into a holder.
pub struct Store {
    /// The line.
    pub place: Arc<Place>,
    /// It is in a function that the same file registers as a hook.
    pub is_in_hook: bool,
    /// It is the decorator that gives a function its cache.
    pub is_cache: bool,
}

/// The user's source files, as they were when the program ran. Each is parsed when it is first asked about.
#[derive(Default)]
pub struct Code(HashMap<PathBuf, (Vec<String>, OnceCell<Option<Python>>)>);

impl Code {
    pub(crate) fn new(files: HashMap<PathBuf, Vec<String>>) -> Self {
        Self(files.into_iter().map(|(path, lines)| (path, (lines, OnceCell::new()))).collect())
    }

    /// A line of a frame's file, by its index.
    pub fn place(&self, frame: &Frame, index: usize) -> Place {
        let source = frame.path.as_ref().and_then(|path| self.0.get(path)?.0.get(index)).map(|line| quote(line));
        Place { file: frame.file.clone(), line: Some(index as u32 + 1), source, ..Place::default() }
    }

    /// Whether any of the files has this number.
    pub fn has_number(&self, number: u64) -> bool {
        let lines = self.0.values().flat_map(|(lines, _)| lines).filter_map(|line| line.split('#').next());
        lines
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .any(|word| word.replace('_', "").parse() == Ok(number))
    }

    /// The frames of [`own_frames`], each with its parsed file.
    fn parsed<'a>(&'a self, stack: &'a Stack) -> impl DoubleEndedIterator<Item = (&'a Frame, usize, &'a Python)> {
        own_frames(stack).filter_map(|(frame, at)| {
            let (lines, python) = self.0.get(frame.path.as_ref()?).filter(|(lines, _)| at < lines.len())?;
            Some((frame, at, python.get_or_init(|| Python::parse(lines.join("\n"))).as_ref()?))
        })
    }

    /// The line, in the files of `stack`, that stores into the holder at `path`. A line of the stack itself wins, and
    /// then the nearest after the allocation.
    pub fn store_into(&self, stack: &Stack, path: &str) -> Option<Store> {
        // A library's container has attributes of its own, as in `outbox.queue[*]`, so the names before the last count too.
        let names = path
            .split("[*]")
            .flat_map(|part| part.rsplit(['.', ' ']))
            .filter(|name| !matches!(*name, "" | "->" | "self"));
        // Another function may have a variable of the same name.
        let function = path.split_once("() -> ").map(|(function, _)| function);
        let find = |name| {
            self.parsed(stack).find_map(|(frame, at, python)| {
                let is_running = |row| own_frames(stack).any(|(other, at)| other.path == frame.path && at == row);
                let store = python.stores_into(name).min_by_key(|&node| {
                    let (row, is_inside) =
                        (node.start_position().row, python.functions_around(node).any(|it| Some(it) == function));
                    (!is_inside, python.stores_on_the_host(node), !is_running(row), row < at, row.abs_diff(at))
                })?;
                let place = Arc::new(self.place(frame, store.start_position().row));
                Some(Store { place, is_in_hook: python.is_in_hook(store), is_cache: store.kind() == "decorator" })
            })
        };
        names.into_iter().find_map(find)
    }

    /// Whether the variable at the start of a holder's path is needed after the line that `stack` is at. If it is not,
    /// also the last line that named it.
    pub fn liveness(&self, stack: &Stack, variable: &str) -> (Liveness, Option<Arc<Place>>) {
        let (function, name) = variable.split_once("() -> ").unwrap_or(("<module>", variable));
        let found = self.parsed(stack).rev().find(|(frame, ..)| frame.function.as_deref() == Some(function));
        let Some((frame, at, python)) = found else { return (Liveness::Unknown, None) };
        let liveness = liveness::of(python, at, name);
        let last = liveness::last_mention(python, at, name).filter(|_| liveness == Liveness::Dead);
        (liveness, last.map(|row| Arc::new(self.place(frame, row))))
    }

    /// The nearest call of one of these functions or methods in the loop or function around a line of `stack`.
    pub fn call_near(&self, stack: &Stack, names: &[&str]) -> Option<Arc<Place>> {
        self.parsed(stack).find_map(|(frame, at, python)| {
            let calls = python.calls_in(python.repeated_around(at)?, names);
            Some(Arc::new(
                self.place(frame, calls.map(|it| it.start_position().row).min_by_key(|row| row.abs_diff(at))?),
            ))
        })
    }

    /// The outermost line of `stack` that is in a comprehension, whose results no walk can see until it ends.
    pub fn comprehension_in(&self, stack: &Stack) -> Option<Place> {
        let (frame, at, _) = self.parsed(stack).rfind(|(_, at, python)| python.has_comprehension_at(*at))?;
        Some(self.place(frame, at))
    }

    /// The nearest line, in the files of `stack`, that writes to a slice of an array that it reads.
    pub fn write_to_own_slice(&self, stack: &Stack) -> Option<Arc<Place>> {
        self.parsed(stack).find_map(|(frame, at, python)| {
            let rows = python.writes_to_own_slices().map(|node| node.start_position().row);
            Some(Arc::new(self.place(frame, rows.min_by_key(|row| row.abs_diff(at))?)))
        })
    }

    /// Whether the user's code that calls the model takes gradients later in the same loop or function.
    pub fn calls_backward(&self, stack: &Stack) -> bool {
        let caller = self.parsed(stack).find(|(frame, ..)| frame.function.as_deref() != Some("forward"));
        caller.is_some_and(|(_, at, python)| backward_follows(python, at))
    }

    /// Whether the user's code runs its own backward passes, and none follows any line of `stack`.
    pub fn has_left_its_backward_behind(&self, stack: &Stack) -> bool {
        self.parsed(stack).any(|(.., python)| python.calls_in(python.root(), &["backward"]).next().is_some())
            && !self.parsed(stack).any(|(_, at, python)| backward_follows(python, at))
    }
}

fn backward_follows(python: &Python, row: usize) -> bool {
    let around = python.repeated_around(row).unwrap_or(python.root());
    python.calls_in(around, &["backward", "grad"]).any(|call| call.end_position().row >= row)
}
