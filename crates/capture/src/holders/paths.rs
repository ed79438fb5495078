//! Putting a path into words, such as `failures[*] -> serve() -> decoded`.

use super::heap::{Class, IS_DICT, IS_EXCEPTION, IS_HEAP_TYPE, IS_TYPE, Seen};
use super::references::Handle;
use super::references::{self, Reference};
use super::roots::{Author, Root};
use super::{bounds, roots};
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use foldhash::HashMap;
use gpuleak_recording::notes::{Bound, Container, HolderKind};
use std::collections::hash_map::Entry;
use std::ffi::CStr;
use std::rc::Rc;

const MAX_PATH_BYTES: usize = 200;
const CONTAINERS: [&str; 6] = ["list", "tuple", "dict", "set", "frozenset", "collections.deque"];
/// The types whose objects can be emptied in place.
const EMPTIED: [&str; 6] = ["list", "dict", "set", "collections.deque", "functools._lru_cache_wrapper", "traceback"];
const GENERATORS: [(&str, &CStr); 3] =
    [("generator", c"gi_frame"), ("coroutine", c"cr_frame"), ("async_generator", c"ag_frame")];

/// How an object was reached.
pub enum Edge {
    Root { root: Box<Root>, is_namespace: bool },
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
        author: Author,
    },
    /// A variable of a function's closure.
    Captured(String),
    /// Nothing that a programmer would write, such as a cell's content.
    Hidden,
}

/// A step, and the reference that it follows.
type Link = (Step, Option<Reference>);

/// The way from a variable to an array.
#[derive(Clone, Default)]
pub struct Route {
    pub text: Rc<str>,
    pub kind: HolderKind,
    pub container: Container,
    pub is_dead: bool,
    /// Something else refers to an object on the way.
    pub is_shared: bool,
    /// The first container on the way that has a limit, and that limit.
    pub bound: Option<(Seen, Bound)>,
    /// The outermost of PyTorch's modules on the way.
    pub model: Option<Seen>,
    /// It goes on from a tensor into that tensor's autograd graph.
    pub is_in_graph: bool,
    /// The position of the node that it starts from, and the thread if that is a running function's variable.
    pub root: usize,
    pub thread: Option<usize>,
}

/// The dictionaries in which a module keeps what look like its attributes.
#[derive(Clone, Copy, PartialEq)]
enum Table {
    Modules,
    Parameters,
    Buffers,
}

#[derive(Clone, Default)]
struct Path {
    route: Route,
    /// It leads to a dictionary whose keys are names.
    is_namespace: bool,
    /// The latest instance of a class on the way.
    owner: Option<Seen>,
    /// The latest `Table` of a module on the way.
    table: Option<Table>,
    /// The text up to the model.
    model_text: Option<Rc<str>>,
    /// The position of the first node on the way that is a variable's value.
    variable: Option<usize>,
    /// The reference that the last step follows, if the program could give up that one alone.
    reference: Option<Reference>,
    /// Whose code has that reference, and whose code the node's own attributes belong to.
    authors: [Author; 2],
}

pub struct Paths<'a> {
    gil: Gil,
    python: &'static Interpreter,
    nodes: &'a [Node],
    /// Keeps each node on a path alive while it is named, and says whether it had other references.
    held: HashMap<usize, (bool, Option<Object>)>,
    bounds: HashMap<Seen, Option<Bound>>,
    named: HashMap<usize, Path>,
    authors: HashMap<Class, Option<Author>>,
}

/// Whether `object` is of the built-in class of this name. The program may give a class of its own the same name.
fn is_builtin(object: Seen, class_name: &str) -> bool {
    !object.class().is(IS_HEAP_TYPE) && object.class().name() == class_name
}

pub fn parent_of(node: &Node) -> Option<usize> {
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
            while let Some(Entry::Vacant(place)) = ancestors.next().map(|index| held.entry(index)) {
                let object = nodes[*place.key()].object;
                place.insert((object.reference_count() > 1, object.hold(gil)));
            }
        }
        Self {
            gil,
            python,
            nodes,
            held,
            bounds: HashMap::default(),
            named: HashMap::default(),
            authors: HashMap::default(),
        }
    }

    fn key_of(&self, dictionary: Seen, child: Seen) -> Option<Link> {
        let (key, _) = dictionary.entries(self.gil).find(|&(_, value)| value == child)?;
        Some((Step::Attribute(key.text(self.python.layout)?), Some(Reference::Entry { dictionary, value: child })))
    }

    /// The attribute that holds `child`. Instances of a class may order attributes differently, so each is asked.
    fn attribute(&self, object: Seen, child: Seen) -> Option<Link> {
        object.slot_of(child).map(|(name, slot)| (Step::Attribute(name), Some(Reference::Slot(slot)))).or_else(|| {
            let dictionary = object.hold(self.gil)?.attributes()?;
            if Seen::of(&dictionary) == child {
                Some((Step::Attributes, None))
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
    fn local_of_generator(&self, generator: Seen, child: Seen) -> Option<Link> {
        let (_, attribute) = GENERATORS.iter().find(|(class, _)| is_builtin(generator, class))?;
        let frame = generator.hold(self.gil)?.attribute(attribute)?;
        self.local(Some(Seen::of(&frame)).filter(|&frame| is_builtin(frame, "frame"))?, child)
    }

    fn local(&self, frame: Seen, child: Seen) -> Option<Link> {
        // SAFETY: it is a frame object, and is held.
        let frame = unsafe { self.python.frame_in(frame.address()) }?;
        let (function, locals) = roots::locals(self.gil, self.python, &frame)?;
        // SAFETY: the frame has a slot for each of its names.
        let (name, slot) = locals.into_iter().find(|&(_, slot)| unsafe { references::in_slot(slot) } == Some(child))?;
        Some((Step::Local { function, name, author: Author::of_frame(&frame) }, Some(Reference::Slot(slot))))
    }

    fn step(&self, parent: usize, is_namespace: bool, child: Seen) -> Option<Link> {
        let object = self.nodes[parent].object;
        let class = object.class();
        if is_namespace {
            self.key_of(object, child)
        } else if class.ancestor(|name| CONTAINERS.contains(&name)).is_some() || bounds::is_lru_cache(object) {
            let captured = is_builtin(child, "cell").then(|| self.captured(parent, child)).flatten();
            let entry = class.is(IS_DICT).then_some(Reference::Entry { dictionary: object, value: child });
            Some((captured.unwrap_or(Step::Element), entry))
        } else if is_builtin(object, "cell") {
            Some((Step::Hidden, Some(Reference::Contents(object))))
        } else if is_builtin(object, "frame") {
            self.local(object, child)
        } else if class.is(IS_TYPE) {
            child.class().is(IS_DICT).then_some((Step::Attributes, None))
        } else if class.is(IS_HEAP_TYPE) && !class.is(IS_EXCEPTION) || class.name() == "types.SimpleNamespace" {
            self.attribute(object, child)
        } else {
            self.local_of_generator(object, child)
        }
    }

    fn extend(&mut self, index: usize) -> Path {
        let Node { object, ref edge, kind, is_dead } = self.nodes[index];
        let mut path = match *edge {
            Edge::Root { ref root, is_namespace } => {
                let container = if root.name.starts_with("jax.") { Container::JitCache } else { Container::Plain };
                let (text, thread) = (root.name.as_str().into(), root.thread);
                Path {
                    route: Route { text, container, root: index, thread, ..Route::default() },
                    is_namespace,
                    variable: root.reference.map(|_| index),
                    reference: root.reference,
                    authors: [root.author.clone(), root.author.clone()],
                    ..Path::default()
                }
            }
            Edge::Child { parent } => self.follow(parent, index),
        };
        let route = &mut path.route;
        (route.kind, route.is_dead) = (kind, is_dead);
        route.is_shared |= self.held[&index].0 && !path.is_namespace;
        let class = object.class();
        let is = |name: &str| class.ancestor(|other| other == name).is_some();
        if class.name().ends_with(".PjitFunction") {
            route.container = Container::JitCache;
        } else if class.is(IS_HEAP_TYPE) && class.ancestor(|name| CONTAINERS.contains(&name)).is_none() {
            path.owner = Some(object);
            // Python's own classes, such as queues, belong to whoever has them.
            let author = self.authors.entry(class).or_insert_with(|| Author::of_class(self.gil, self.python, class));
            if let Some(author) = author.clone().filter(|author| *author != Author::Python) {
                path.authors[1] = author;
            }
            if is("Metric") || is("Optimizer") {
                route.container = if is("Metric") { Container::Metric } else { Container::Optimizer };
            } else if is("Module") && route.model.is_none() {
                (route.model, path.model_text) = (Some(object), Some(route.text.clone()));
            }
        }
        path
    }

    /// The path to `parent`, and one step further.
    fn follow(&mut self, parent: usize, index: usize) -> Path {
        let (mut path, object) = (self.named[&parent].clone(), self.nodes[parent].object);
        let (mut step, reference) =
            self.step(parent, path.is_namespace, self.nodes[index].object).unwrap_or((Step::Hidden, None));
        if let Step::Local { author, .. } = &step {
            path.authors[1] = author.clone();
        }
        (path.reference, path.authors[0]) = (reference, path.authors[1].clone());
        let is_global = path.is_namespace && parent == path.route.root;
        let is_in_its_cell = path.variable == Some(parent) && is_builtin(object, "cell");
        if is_in_its_cell || path.variable.is_none() && (is_global || matches!(step, Step::Local { .. })) {
            path.variable = Some(index);
        }
        let is_in_table = path.table.take().filter(|_| path.is_namespace);
        if let Step::Attribute(name) = &step
            && path.route.model.is_some()
        {
            let tables =
                [("_modules", Table::Modules), ("_parameters", Table::Parameters), ("_buffers", Table::Buffers)];
            if let Some((_, table)) = tables.into_iter().find(|(known, _)| known == name) {
                return Path { is_namespace: true, table: Some(table), ..path };
            } else if name.ends_with("_hooks") {
                path.route.container = Container::Hooks;
            } else if is_in_table.is_some() && name.parse::<u64>().is_ok() {
                step = Step::Element;
            }
        }
        if matches!(step, Step::Element) && is_in_table.is_none() && path.route.bound.is_none() {
            let (gil, python, owner) = (self.gil, self.python, path.owner.take());
            let bound = self.bounds.entry(object).or_insert_with(|| bounds::of(gil, python, object, owner));
            path.route.bound = bound.map(|bound| (object, bound));
        }
        let text = path.route.text;
        path.route.text = match &step {
            _ if text.len() > MAX_PATH_BYTES => text,
            Step::Element if !text.ends_with("[*]") => format!("{text}[*]").into(),
            Step::Attribute(name) if text.is_empty() => name.as_str().into(),
            // A linked list repeats one name.
            Step::Attribute(name) if !text.ends_with(&format!(".{name}")) => format!("{text}.{name}").into(),
            // Drop the path so far: how the event loop refers to its running coroutine tells the user nothing.
            Step::Local { function, name, .. }
                if text.is_empty() || is_builtin(object, "coroutine") && !text.contains("[*]") =>
            {
                format!("{function}() -> {name}").into()
            }
            Step::Local { function, name, .. } => format!("{text} -> {function}() -> {name}").into(),
            Step::Captured(name) => format!("{text} -> {name}").into(),
            _ => text,
        };
        Path { is_namespace: matches!(step, Step::Attributes), table: is_in_table, ..path }
    }

    /// The route to a node. A model's parameters are simply the model's, and so are its buffers unless `names_buffer`.
    pub fn route(&mut self, end: usize, names_buffer: bool) -> Route {
        let ancestors = std::iter::successors(Some(end), |&index| parent_of(&self.nodes[index]));
        let unnamed: Vec<_> = ancestors.take_while(|index| !self.named.contains_key(index)).collect();
        for index in unnamed.into_iter().rev() {
            let path = self.extend(index);
            self.named.insert(index, path);
        }
        let Path { route, table, model_text, .. } = self.named[&end].clone();
        match (table, model_text) {
            (Some(Table::Buffers), _) if names_buffer => Route { container: Container::Model, ..route },
            (Some(Table::Parameters | Table::Buffers), Some(text)) => {
                Route { text, container: Container::Model, ..route }
            }
            _ => Route { model: None, ..route },
        }
    }

    /// What to release to be rid of a node that is on a named route. A container is emptied if `empties`.
    pub fn handle(&self, index: usize, empties: bool) -> Handle {
        let release = |(steps_up, index): (usize, usize)| {
            let (object, path) = (self.nodes[index].object, &self.named[&index]);
            let is_container = object.class().ancestor(|name| EMPTIED.contains(&name)).is_some() && !path.is_namespace;
            let contents = (is_container && (empties || steps_up > 0)).then_some(Reference::Contents(object));
            // The program cannot release a variable of a library's running function.
            let is_librarys = path.variable == Some(index)
                && path.authors[0] != Author::Program
                && path.route.text.contains("() -> ");
            let reference = contents.or(path.reference)?;
            Some(Handle {
                text: path.route.text.clone(),
                references: Vec::from_iter((!is_librarys && !path.route.text.is_empty()).then_some(reference)),
            })
        };
        let unreleasable = || Handle { text: self.named[&index].route.text.clone(), references: Vec::new() };
        let ancestors = std::iter::successors(Some(index), |&index| parent_of(&self.nodes[index]));
        ancestors.enumerate().find_map(release).unwrap_or_else(unreleasable)
    }

    /// The node of the variable that the way to this one starts from.
    pub fn variable(&self, index: usize) -> Option<usize> {
        self.named[&index].variable.filter(|_| !self.nodes[index].is_dead)
    }

    /// The installed package whose variable or object refers to a node.
    pub fn package(&self, index: usize) -> Option<Rc<str>> {
        if let Author::Package(name) = &self.named[&index].authors[0] { Some(name.clone()) } else { None }
    }
}
