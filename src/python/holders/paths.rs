//! Putting a path into words, such as `failures[*] -> serve() -> decoded`.

use super::heap::{Class, IS_DICT, IS_EXCEPTION, IS_HEAP_TYPE, IS_TYPE, Seen};
use super::roots;
use super::walk::{Edge, Node};
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use foldhash::HashMap;
use std::rc::Rc;

const MAX_PATH_BYTES: usize = 200;
const CONTAINERS: [&str; 6] = ["list", "tuple", "dict", "set", "frozenset", "collections.deque"];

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
    /// Nothing that a programmer would write, such as a closure's cell.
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
    /// Asking for an instance's dictionary may create it, so that is done once for all instances of one shape.
    attributes: HashMap<(Class, usize, usize), Step>,
}

fn parent_of(node: &Node) -> Option<usize> {
    if let Edge::Child { parent, .. } = node.edge { Some(parent) } else { None }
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
        Self { gil, python, nodes, _held: held, named: HashMap::default(), attributes: HashMap::default() }
    }

    fn key_of(&self, dictionary: Seen, child: Seen) -> Option<Step> {
        let (key, _) = dictionary.entries(self.gil).find(|&(_, value)| value == child)?;
        key.text(self.python.layout).map(Step::Attribute)
    }

    fn attribute(&mut self, object: Seen, child: Seen, position: usize) -> Step {
        let mut children = 0;
        object.each_child(|_| children += 1);
        let shape = (object.class(), children, position);
        if !self.attributes.contains_key(&shape) {
            // SAFETY: the GIL is held, the object is alive, and the result is a new reference.
            let dictionary = || unsafe {
                self.gil.own((self.gil.api.PyObject_GenericGetDict)(object.address() as _, std::ptr::null_mut()))
            };
            let in_dictionary = || {
                let dictionary = dictionary()?;
                if Seen::of(&dictionary) == child {
                    Some(Step::Attributes)
                } else {
                    self.key_of(Seen::of(&dictionary), child)
                }
            };
            self.attributes.insert(
                shape,
                object.slot_of(child).map(Step::Attribute).or_else(in_dictionary).unwrap_or(Step::Hidden),
            );
        }
        self.attributes[&shape].clone()
    }

    fn local(&self, frame: Seen, child: Seen) -> Option<Step> {
        // SAFETY: it is a frame object, and is held.
        let frame = unsafe { self.python.frame_in(frame.address()) }?;
        let (function, locals) = roots::locals(self.gil, self.python, &frame)?;
        locals.into_iter().find(|&(_, value)| value == child.address()).map(|(name, _)| Step::Local { function, name })
    }

    fn step(&mut self, object: Seen, is_namespace: bool, child: Seen, position: usize) -> Step {
        let class = object.class();
        if is_namespace {
            self.key_of(object, child).unwrap_or(Step::Hidden)
        } else if class.ancestor(|name| CONTAINERS.contains(&name)).is_some() {
            Step::Element
        } else if class.name() == "frame" {
            self.local(object, child).unwrap_or(Step::Hidden)
        } else if class.is(IS_TYPE) && child.class().is(IS_DICT) {
            Step::Attributes
        } else if class.is(IS_HEAP_TYPE) && !class.is(IS_EXCEPTION) && !class.is(IS_TYPE) {
            self.attribute(object, child, position)
        } else {
            Step::Hidden
        }
    }

    fn extend(&mut self, index: usize) -> Path {
        let (parent, position) = match &self.nodes[index].edge {
            Edge::Root { name, is_namespace } => {
                return Path { text: name.as_str().into(), is_namespace: *is_namespace };
            }
            Edge::Child { parent, position } => (*parent, *position),
        };
        let Path { text, is_namespace } = self.named[&parent].clone();
        let step = self.step(self.nodes[parent].object, is_namespace, self.nodes[index].object, position);
        let text = match &step {
            _ if text.len() > MAX_PATH_BYTES => text,
            Step::Element if !text.ends_with("[*]") => format!("{text}[*]").into(),
            Step::Attribute(name) if text.is_empty() => name.as_str().into(),
            // A linked list repeats one name.
            Step::Attribute(name) if !text.ends_with(&format!(".{name}")) => format!("{text}.{name}").into(),
            Step::Local { function, name } => format!("{text} -> {function}() -> {name}").into(),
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
