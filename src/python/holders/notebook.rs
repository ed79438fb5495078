//! IPython's namespace. Besides the user's variables it has each cell's result under several names, and the shell,
//! through which everything can be reached by a path that means nothing to the user.

use super::heap::{IS_DICT, Seen};
use super::roots::Root;
use crate::python::Interpreter;
use crate::python::api::Gil;

const SHELLS_NAMES: [&str; 6] = ["Out", "_oh", "get_ipython", "exit", "quit", "open"];

pub struct Notebook {
    pub variables: Vec<Root>,
    /// Named `Out[N]`.
    pub outputs: Vec<Root>,
}

/// `_`, `__`, `___` and `_7`.
fn is_alias_of_output(name: &str) -> bool {
    name.starts_with('_') && name.trim_start_matches('_').bytes().all(|byte| byte.is_ascii_digit())
}

impl Notebook {
    /// If `globals` are a notebook's.
    pub fn of(gil: Gil, python: &Interpreter, globals: Seen) -> Option<Self> {
        let named = || globals.entries(gil).filter_map(|(key, value)| Some((key.text(python.layout)?, value)));
        let (_, outputs) = named().find(|(name, value)| name == "_oh" && value.class().is(IS_DICT))?;
        let root = |(name, object)| Root { object, name, is_library: false };
        let output = |(number, value): (Seen, Seen)| {
            let number = Some(number).filter(|number| number.class().is_named(c"int"))?.hold(gil)?.integer()?;
            Some(root((format!("Out[{number}]"), value)))
        };
        let variables = named().filter(|(name, _)| !SHELLS_NAMES.contains(&name.as_str()) && !is_alias_of_output(name));
        Some(Self {
            variables: variables.map(root).collect(),
            outputs: outputs.entries(gil).filter_map(output).collect(),
        })
    }
}
