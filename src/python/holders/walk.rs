//! A breadth-first search, so that each array gets its shortest path.
//!
//! Searching holds no references, so no Python code may run during it. The arrays that it finds are named afterwards,
//! with their paths held.

use super::arrays::{self, Species};
use super::cycles;
use super::heap::{Class, IS_HEAP_TYPE, IS_TYPE, Seen};
use super::paths::Paths;
use super::roots::{self, Root};
use super::tally::Tally;
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use foldhash::{HashMap, HashSet};
use std::time::Instant;

/// The clock is read once for this many objects.
pub const STEPS_PER_CHECK: usize = 256;

/// How an object was reached.
pub enum Edge {
    Root {
        name: String,
        is_namespace: bool,
    },
    /// As this one of its parent's children.
    Child {
        parent: usize,
        position: usize,
    },
}

pub struct Node {
    pub object: Seen,
    pub edge: Edge,
    pub is_dead: bool,
}

pub struct Walk {
    gil: Gil,
    python: &'static Interpreter,
    deadline: Instant,
    seen: HashSet<Seen>,
    species: HashMap<Class, Option<Species>>,
    nodes: Vec<Node>,
    /// How many nodes have been expanded.
    expanded: usize,
    /// Followed last, so that nothing is called dead that a variable still holds.
    tracebacks: Vec<Node>,
    arrays: Vec<(usize, Species)>,
}

impl Walk {
    pub fn new(gil: Gil, python: &'static Interpreter, deadline: Instant) -> Self {
        let (seen, species) = Default::default();
        Self {
            gil,
            python,
            deadline,
            seen,
            species,
            nodes: Vec::new(),
            expanded: 0,
            tracebacks: Vec::new(),
            arrays: Vec::new(),
        }
    }

    pub fn is_late(&self) -> bool {
        Instant::now() > self.deadline
    }

    /// Searching stops early enough to leave time for naming what it found.
    fn search_deadline(&self) -> Instant {
        self.deadline - super::TIME_LIMIT / 4
    }

    fn add(&mut self, node: Node) {
        let class = node.object.class();
        let species = *self.species.entry(class).or_insert_with(|| Species::of(class));
        if (species.is_some() || class.has_children()) && self.seen.insert(node.object) {
            self.arrays.extend(species.map(|species| (self.nodes.len(), species)));
            self.nodes.push(node);
        }
    }

    fn add_root(&mut self, object: Seen, name: String, is_dead: bool) {
        self.add(Node { object, edge: Edge::Root { name, is_namespace: false }, is_dead });
    }

    /// Globals are marked as seen beforehand, so that no function leads into another module.
    fn add_globals(&mut self, root: Root) {
        self.nodes.push(Node {
            object: root.object,
            edge: Edge::Root { name: root.name, is_namespace: true },
            is_dead: false,
        });
    }

    fn expand(&mut self, parent: usize) {
        let Node { object, is_dead, ref edge } = self.nodes[parent];
        let is_namespace = matches!(edge, Edge::Root { is_namespace: true, .. });
        if self.species.get(&object.class()).is_some_and(Option::is_some) {
            return;
        }
        let (mut position, mut is_late) = (0, false);
        object.each_child(|child| {
            position += 1;
            is_late = is_late || position % (STEPS_PER_CHECK * 16) == 0 && Instant::now() > self.search_deadline();
            if is_late {
                return;
            }
            let (class, node) =
                (child.class(), Node { object: child, edge: Edge::Child { parent, position }, is_dead });
            // A class is followed from the module that names it, not from each of its instances.
            if class.has_children() && !is_dead && class.name() == "traceback" && object.class() != class {
                self.tracebacks.push(Node { is_dead: true, ..node });
            } else if is_namespace || !class.is(IS_TYPE) {
                self.add(node);
            }
        });
    }

    fn search(&mut self) {
        while self.expanded < self.nodes.len() {
            if self.expanded.is_multiple_of(STEPS_PER_CHECK) && Instant::now() > self.search_deadline() {
                self.expanded = self.nodes.len();
                return;
            }
            self.expand(self.expanded);
            self.expanded += 1;
        }
    }

    /// Follows the old tracebacks, and names all the arrays found. Python code may run from here on.
    fn finish(&mut self, tally: &mut Tally) {
        std::mem::take(&mut self.tracebacks).into_iter().for_each(|node| self.add(node));
        self.search();
        let (nodes, arrays) = (std::mem::take(&mut self.nodes), std::mem::take(&mut self.arrays));
        self.expanded = 0;
        // A class may be freed, and its address reused, once code runs.
        self.species.clear();
        let mut paths = Paths::holding(self.gil, self.python, &nodes, arrays.iter().map(|&(index, _)| index));
        let _quiet = arrays::without_overrides(self.gil);
        let mut graphs = Vec::new();
        for (index, species) in arrays.into_iter().take_while(|_| !self.is_late()) {
            let Some(array) = nodes[index].object.hold(self.gil) else { continue };
            if let Some(block) = species.address(self.gil, &array, tally).and_then(|address| tally.claim(address)) {
                let path = paths.name(index);
                graphs.extend(species.graph(self.gil, &array).map(|graph| (path.clone(), graph)));
                tally.add(block, path, nodes[index].is_dead);
            }
        }
        tally.graphs.extend(arrays::graph_sizes(graphs, self.deadline));
    }

    /// From the program's own modules, running frames and exceptions.
    pub fn start_at_program(&mut self, tally: &mut Tally) {
        let (locals, exceptions) = (roots::running_locals(self.gil, self.python), roots::exceptions(self.gil));
        let modules = roots::modules(self.gil, self.python);
        self.seen.extend(modules.iter().map(|root| root.object));
        modules.into_iter().filter(|root| !root.is_library).for_each(|root| self.add_globals(root));
        let (of_libraries, own): (Vec<_>, Vec<_>) = locals.into_iter().partition(|root| root.is_library);
        let latest = exceptions.first().and_then(|root| {
            Some(Root {
                object: roots::latest_traceback(self.gil, root.object)?,
                name: root.name.clone(),
                is_library: false,
            })
        });
        for group in [own, latest.into_iter().collect(), exceptions, of_libraries] {
            group.into_iter().for_each(|root| self.add_root(root.object, root.name, false));
            self.search();
        }
        self.finish(tally);
    }

    /// From installed packages' globals, where caches and registries live.
    pub fn start_at_libraries(&mut self, tally: &mut Tally) {
        roots::modules(self.gil, self.python)
            .into_iter()
            .filter(|root| root.is_library)
            .for_each(|root| self.add_globals(root));
        self.search();
        self.finish(tally);
    }

    /// From the objects that only wait for the collector.
    pub fn start_at_cycles(&mut self, collector: &Object, tally: &mut Tally) -> Option<()> {
        let tracked = (!self.is_late()).then(|| collector.call(c"get_objects"))??;
        let garbage = cycles::garbage(Seen::of(&tracked), &self.seen, self.search_deadline())?;
        // An instance of one of the program's classes says more than the dictionary or method beside it.
        let (instances, others): (Vec<_>, Vec<_>) = garbage
            .into_iter()
            .partition(|object| object.class().is(IS_HEAP_TYPE) && Species::of(object.class()).is_none());
        for group in [instances, others] {
            for object in group {
                self.add_root(object, format!("a reference cycle -> {}", object.class().name()), true);
                self.search();
            }
        }
        self.finish(tally);
        Some(())
    }
}
