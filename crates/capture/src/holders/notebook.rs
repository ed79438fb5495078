//! IPython's namespace. Besides the user's variables it has each cell's result under several names, and the shell,
//! through which everything can be reached by a path that means nothing to the user.

use super::heap::Seen;
use super::references::Reference;
use super::roots::Root;
use crate::python::Interpreter;
use crate::python::api::Gil;
use gpuleak_recording::notes::HolderKind;

const SHELLS_NAMES: [&str; 6] = ["Out", "_oh", "get_ipython", "exit", "quit", "open"];

pub struct Notebook {
    pub variables: Vec<Root>,
    /// Named `Out[N]`.
    pub outputs: Vec<Root>,
    pub shell: Seen,
}

/// `_`, `__`, `___` and `_7`.
fn is_alias_of_output(name: &str) -> bool {
    name.starts_with('_') && name.trim_start_matches('_').bytes().all(|byte| byte.is_ascii_digit())
}

impl Notebook {
    /// The notebook's namespace, if `globals` are a notebook's.
    pub fn of(gil: Gil, python: &Interpreter, globals: Seen) -> Option<Self> {
        let named = |names: Seen| names.entries(gil).filter_map(|(key, value)| Some((key.text(python.layout)?, value)));
        let getter = globals.hold(gil)?.entry(c"get_ipython").filter(|it| Seen::of(it).class().is_named(c"method"))?;
        let shell = getter.attribute(c"__self__")?;
        // The hidden `_N` names outlive `Out` itself, since `%reset out` overlooks them.
        let hidden = Seen::of(&shell.attributes()?.entry(c"user_ns_hidden")?);
        let root = |(name, value): (String, Seen)| Root {
            reference: Some(Reference::Entry { dictionary: globals, value }),
            ..Root::new(value, name, HolderKind::Variable)
        };
        let output = |(name, value): (String, Seen)| {
            let name = format!("Out[{}]", name.strip_prefix('_')?.parse::<u32>().ok()?);
            Some(Root::new(value, name, HolderKind::CellOutput))
        };
        let is_users = |(name, _): &(String, Seen)| !SHELLS_NAMES.contains(&name.as_str()) && !is_alias_of_output(name);
        Some(Self {
            variables: named(globals).filter(is_users).map(root).collect(),
            outputs: named(hidden).filter_map(output).collect(),
            shell: Seen::of(&shell),
        })
    }
}
