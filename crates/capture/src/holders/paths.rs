//! Putting a path into words, such as `failures[*] -> serve() -> decoded`.

use super::heap::{IS_DICT, IS_EXCEPTION, IS_HEAP_TYPE, IS_TYPE, Seen};
use super::roots;
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use foldhash::HashMap;
use gpuleak_recording::notes::HolderKind;
use std::ffi::CStr;
use std::rc::Rc;

const MAX_PATH_BYTES: usize = 200;
const CONTAINERS: [&str; 6] = ["list", "tuple", "dict", "set", "frozenset", "collections.deque"];
const GENERATORS: [(&str, &CStr); 3] =
    [("generator", c"gi_frame"), ("coroutine", c"cr_frame"), ("async_generator", c"ag_frame")];

/// How an object was reached.
pub enum Edge {
    Root { name: String, is_namespace: bool },
    Child { parent: usize },
}

pub struct Node {
    pub object: Seen,
    pub edge: Edge,
    pub is_dead: bool,
    pub kind: HolderKind,
}

/// From an object to its child.
#[derive(Clone)]
enum Step {
    Element,
    Attribute(String),
    /// The child is the dictionary of the object's attributes.
    Attributes,
    Local {
        function: String,
        name: String,
    },
    /// A variable of a function's closure.
    Captured(String),
    /// Nothing that a programmer would write, such as a cell's content.
    Hidden,
}

#[derive(Clone)]
struct Path {
    text: Rc<str>,
    /// It leads to a dictionary whose keys are names.
    is_namespace: bool,
}

pub struct Paths<'a> {
    gil: Gil,
    python: &'static Interpreter,
    nodes: &'a [Node],
    /// Keeps each node on a path alive while it is named.
    _held: HashMap<usize, Option<Object>>,
    named: HashMap<usize, Path>,
}

/// The program may give a class of its own the same name.
fn is_builtin(object: Seen, class_name: &str) -> bool {
    !object.class().is(IS_HEAP_TYPE) && object.class().name() == class_name
}

fn parent_of(node: &Node) -> Option<usize> {
    if let Edge::Child { parent } = node.edge { Some(parent) } else { None }
}

impl<'a> Paths<'a> {
    /// Takes a reference to every object on the way to `ends`.
    pub fn holding(
        gil: Gil,
        python: &'static Interpreter,
        nodes: &'a [Node],
        ends: impl Iterator<Item = usize>,
    ) -> Self {
        let mut held = HashMap::default();
        for end in ends {
            let mut ancestors = std::iter::successors(Some(end), |&index| parent_of(&nodes[index]));
            ancestors.find(|&index| held.insert(index, nodes[index].object.hold(gil)).is_some());
        }
        Self { gil, python, nodes, _held: held, named: HashMap::default() }
    }

    fn key_of(&self, dictionary: Seen, child: Seen) -> Option<Step> {
        let (key, _) = dictionary.entries(self.gil).find(|&(_, value)| value == child)?;
        key.text(self.python.layout).map(Step::Attribute)
    }

    /// Instances of one class may order their attributes differently, so each is asked.
    fn attribute(&self, object: Seen, child: Seen) -> Option<Step> {
        object.slot_of(child).map(Step::Attribute).or_else(|| {
            let dictionary = object.hold(self.gil)?.attributes()?;
            if Seen::of(&dictionary) == child {
                Some(Step::Attributes)
            } else {
                self.key_of(Seen::of(&dictionary), child)
            }
        })
    }

    /// The name of a cell, if `cells` is a function's closure.
    fn captured(&self, cells: usize, cell: Seen) -> Option<Step> {
        let function = self.nodes[parent_of(&self.nodes[cells])?].object;
        let function = Some(function).filter(|function| is_builtin(*function, "function"))?.hold(self.gil)?;
        let index = function.attribute(c"__closure__")?.elements().position(|other| Seen::of(&other) == cell)?;
        let name = function.attribute(c"__code__")?.attribute(c"co_freevars")?.elements().nth(index)?;
        Seen::of(&name).text(self.python.layout).map(Step::Captured)
    }

    /// From 3.11 a generator refers to its locals directly, and not through a frame object.
    fn local_of_generator(&self, generator: Seen, child: Seen) -> Option<Step> {
        let (_, attribute) = GENERATORS.iter().find(|(class, _)| is_builtin(generator, class))?;
        let frame = generator.hold(self.gil)?.attribute(attribute)?;
        self.local(Some(Seen::of(&frame)).filter(|&frame| is_builtin(frame, "frame"))?, child)
    }

    fn local(&self, frame: Seen, child: Seen) -> Option<Step> {
        // SAFETY: it is a frame object, and is held.
        let frame = unsafe { self.python.frame_in(frame.address()) }?;
        let (function, locals) = roots::locals(self.gil, self.python, &frame)?;
        locals.into_iter().find(|&(_, value)| value == child.address()).map(|(name, _)| Step::Local { function, name })
    }

    fn step(&self, parent: usize, is_namespace: bool, child: Seen) -> Option<Step> {
        let object = self.nodes[parent].object;
        let class = object.class();
        if is_namespace {
            self.key_of(object, child)
        } else if class.ancestor(|name| CONTAINERS.contains(&name)).is_some() {
            is_builtin(child, "cell").then(|| self.captured(parent, child)).flatten().or(Some(Step::Element))
        } else if is_builtin(object, "frame") {
            self.local(object, child)
        } else if class.is(IS_TYPE) {
            child.class().is(IS_DICT).then_some(Step::Attributes)
        } else if class.is(IS_HEAP_TYPE) && !class.is(IS_EXCEPTION) || class.name() == "types.SimpleNamespace" {
            self.attribute(object, child)
        } else {
            self.local_of_generator(object, child)
        }
    }

    fn extend(&self, index: usize) -> Path {
        let parent = match &self.nodes[index].edge {
            Edge::Root { name, is_namespace } => {
                return Path { text: name.as_str().into(), is_namespace: *is_namespace };
            }
            Edge::Child { parent } => *parent,
        };
        let Path { text, is_namespace } = self.named[&parent].clone();
        let step = self.step(parent, is_namespace, self.nodes[index].object).unwrap_or(Step::Hidden);
        let text = match &step {
            _ if text.len() > MAX_PATH_BYTES => text,
            Step::Element if !text.ends_with("[*]") => format!("{text}[*]").into(),
            Step::Attribute(name) if text.is_empty() => name.as_str().into(),
            // A linked list repeats one name.
            Step::Attribute(name) if !text.ends_with(&format!(".{name}")) => format!("{text}.{name}").into(),
            Step::Local { function, name } => format!("{text} -> {function}() -> {name}").into(),
            Step::Captured(name) => format!("{text} -> {name}").into(),
            _ => text,
        };
        Path { text, is_namespace: matches!(step, Step::Attributes) }
    }

    /// The path to a node. A model's weights are simply the model's.
    pub fn name(&mut self, end: usize) -> Rc<str> {
        let ancestors = std::iter::successors(Some(end), |&index| parent_of(&self.nodes[index]));
        let unnamed: Vec<_> = ancestors.take_while(|index| !self.named.contains_key(index)).collect();
        for index in unnamed.into_iter().rev() {
            let path = self.extend(index);
            self.named.insert(index, path);
        }
        let text = &self.named[&end].text;
        let of_model = text.strip_suffix("._parameters[*]").or_else(|| text.strip_suffix("._buffers[*]"));
        of_model.and_then(|model| model.split("._modules[*]").next()).map_or_else(|| text.clone(), Rc::from)
    }
}
