//! A breadth-first search, so that each array gets its shortest path.
//!
//! Searching holds no references, so no Python code may run during it. The arrays that it finds are named afterwards,
//! with their paths held.

use super::arrays::{self, ArrayType};
use super::deadline::{Deadline, STEPS_PER_CHECK};
use super::heap::{Class, IS_HEAP_TYPE, IS_TYPE, Seen};
use super::notebook::Notebook;
use super::optimizers::Optimized;
use super::paths::{Edge, Node, Paths};
use super::roots::{self, Local, Root};
use super::seen_set::SeenSet;
use super::tally::Tally;
use super::{cycles, graphs, owners};
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::{Container, HolderKind};
use std::collections::VecDeque;

/// A container is first sampled this far, so that a data set of millions does not use up the time.
const FIRST_WIDTH: usize = 1024;
/// Listing the collector's objects cannot be interrupted, and a larger heap could not be searched in time anyway.
const MAX_ALLOCATIONS_FOR_CYCLES: u64 = 3_000_000;
/// A list of nodes that is full at this length or more gets `ROOM_FOR_NODES`.
const MANY_NODES: usize = 1 << 14;
/// Over 32 MiB, which malloc maps, so that pages cost nothing until used and growing moves no data. Copying a long list
/// would be one step that the deadline cannot cut short.
const ROOM_FOR_NODES: usize = (32 << 20) / size_of::<Node>();

pub struct Walk {
    gil: Gil,
    python: &'static Interpreter,
    deadline: Deadline,
    steps: usize,
    has_stopped: bool,
    seen: SeenSet,
    /// For each class, its kind of array, and whether it is an optimizer.
    classes: HashMap<Class, (Option<ArrayType>, bool)>,
    nodes: Vec<Node>,
    /// How many nodes have been expanded.
    expanded: usize,
    /// Nodes with more children, and how many of those have been looked at.
    wide: VecDeque<(usize, usize)>,
    /// Followed last, so that nothing is called dead that a variable still holds.
    tracebacks: Vec<Node>,
    /// Followed after all else that is alive, since an optimizer also has its model's parameters.
    optimizers: Vec<Node>,
    /// The optimizers that have been followed.
    known_optimizers: Vec<Seen>,
    /// Followed when no other way is left, since a bound method is a poor name for its object.
    methods: Vec<Node>,
    arrays: Vec<(usize, ArrayType)>,
}

impl Walk {
    pub fn new(gil: Gil, python: &'static Interpreter, deadline: Deadline) -> Self {
        let (seen, classes) = Default::default();
        Self {
            gil,
            python,
            deadline,
            steps: 0,
            has_stopped: false,
            seen,
            classes,
            nodes: Vec::new(),
            expanded: 0,
            wide: VecDeque::new(),
            tracebacks: Vec::new(),
            optimizers: Vec::new(),
            known_optimizers: Vec::new(),
            methods: Vec::new(),
            arrays: Vec::new(),
        }
    }

    /// Whether some of the heap was left unsearched for lack of time.
    pub fn is_incomplete(&self) -> bool {
        self.has_stopped || self.deadline.has_passed()
    }

    fn add(&mut self, node: Node) {
        let class = node.object.class();
        let describe = || (ArrayType::of(class), class.ancestor(|name| name == "Optimizer").is_some());
        match *self.classes.entry(class).or_insert_with(describe) {
            (_, true) => self.optimizers.push(node),
            (array_type, false) => self.add_now(node, array_type),
        }
    }

    fn add_now(&mut self, node: Node, array_type: Option<ArrayType>) {
        let class = node.object.class();
        if (array_type.is_some() || class.has_children()) && self.seen.insert(node.object) {
            self.arrays.extend(array_type.map(|array_type| (self.nodes.len(), array_type)));
            if self.nodes.len() == self.nodes.capacity() && self.nodes.len() >= MANY_NODES {
                _ = self.nodes.try_reserve(ROOM_FOR_NODES);
            }
            self.nodes.push(node);
        }
    }

    fn add_root(&mut self, root: Root) {
        let (object, kind) = (root.object, root.kind);
        let is_dead = matches!(kind, HolderKind::Cycle | HolderKind::CellOutput);
        self.add(Node { object, edge: Edge::Root { root: root.into(), is_namespace: false }, is_dead, kind });
    }

    /// Globals are marked as seen beforehand, so that no function leads into another module.
    fn add_globals(&mut self, root: Root) {
        let (object, kind) = (root.object, root.kind);
        self.nodes.push(Node {
            object,
            edge: Edge::Root { root: root.into(), is_namespace: true },
            is_dead: false,
            kind,
        });
    }

    /// Whether to stop searching. Cheap enough to ask for each object.
    fn is_out_of_time(&mut self) -> bool {
        self.steps += 1;
        self.has_stopped |= self.steps.is_multiple_of(STEPS_PER_CHECK) && self.deadline.for_searching().has_passed();
        self.has_stopped
    }

    /// Adds some more of a node's children, after the first `done`.
    fn expand(&mut self, parent: usize, done: usize) {
        let Node { object, is_dead, kind, ref edge } = self.nodes[parent];
        let is_namespace = matches!(edge, Edge::Root { is_namespace: true, .. });
        if self.classes.get(&object.class()).is_some_and(|(array_type, _)| array_type.is_some()) {
            return;
        }
        let (mut position, width) = (0, FIRST_WIDTH.max(done * 2));
        object.each_child_while(|child| {
            position += 1;
            if position <= done {
                return true;
            }
            let (class, node) = (child.class(), Node { object: child, edge: Edge::Child { parent }, is_dead, kind });
            if class.has_children() && !is_dead && class.is_named(c"traceback") && object.class() != class {
                let kind = if kind == HolderKind::Variable { HolderKind::OldTraceback } else { kind };
                self.tracebacks.push(Node { is_dead: true, kind, ..node });
            } else if class.is_named(c"method") {
                self.methods.push(node);
            } else if is_namespace || !class.is(IS_TYPE) {
                // A class is followed from the module that names it, not from each of its instances.
                self.add(node);
            }
            position < width && !self.is_out_of_time()
        });
        if position >= width {
            self.wide.push_back((parent, position));
        }
    }

    fn search(&mut self) {
        while !self.is_out_of_time() {
            if self.expanded < self.nodes.len() {
                self.expanded += 1;
                self.expand(self.expanded - 1, 0);
            } else if let Some((parent, done)) = self.wide.pop_front() {
                self.expand(parent, done);
            } else if !self.methods.is_empty() {
                std::mem::take(&mut self.methods).into_iter().for_each(|node| self.add(node));
            } else {
                return;
            }
        }
    }

    fn search_optimizers(&mut self, tally: &mut Tally) {
        while !self.optimizers.is_empty() && !self.has_stopped {
            tally.has_optimizer = true;
            self.known_optimizers.extend(self.optimizers.iter().map(|node| node.object));
            std::mem::take(&mut self.optimizers).into_iter().for_each(|node| self.add_now(node, None));
            self.search();
        }
    }

    /// Follows the old tracebacks, and names all the arrays found. Objects may be made and freed from here on.
    fn finish(&mut self, tally: &mut Tally) {
        self.search_optimizers(tally);
        // After a search that was cut short, a variable may hold what a traceback does.
        let tracebacks = std::mem::take(&mut self.tracebacks);
        if !self.has_stopped {
            tracebacks.into_iter().for_each(|node| self.add(node));
            self.search();
            self.search_optimizers(tally);
        }
        self.wide.clear();
        self.methods.clear();
        self.optimizers.clear();
        self.tracebacks.clear();
        let (nodes, arrays) = (std::mem::take(&mut self.nodes), std::mem::take(&mut self.arrays));
        self.expanded = 0;
        // A class may be freed, and its address reused, once code runs.
        self.classes.clear();
        let mut optimized = Optimized::default();
        self.known_optimizers.drain(..).for_each(|optimizer| _ = optimized.add(self.gil, optimizer));
        let mut paths = Paths::holding(self.gil, self.python, &nodes, arrays.iter().map(|&(index, _)| index));
        let _quiet = arrays::without_overrides(self.gil);
        let (gil, mut graphs, mut gradients, mut models) = (self.gil, Vec::new(), Vec::new(), HashSet::default());
        let (mut ends, mut trainable) = (Vec::new(), Vec::new());
        for (index, array_type) in arrays.into_iter().take_while(|_| !self.deadline.has_passed()) {
            let Some(array) = nodes[index].object.hold(gil) else { continue };
            let Some(block) = array_type.address(gil, &array, tally).and_then(|it| tally.block_at(it)) else {
                for block in tally.blocks_of_session(Seen::of(&array)) {
                    let route = paths.route(index, false);
                    tally.claim(block, &route, None);
                    ends.push((index, route));
                }
                for inner in array_type.wrapped(gil, &array) {
                    let route = paths.route(index, false);
                    ends.extend(graphs::claim(gil, &inner, &route, tally).map(|()| (index, route)));
                }
                continue;
            };
            let graph = array_type.graph(gil, &array);
            let route = paths.route(index, graph.is_some() || tally.is_alone(block));
            tally.claim(block, &route, array_type.extent(gil, &array));
            tally.note_shape(block, |is_older| array_type.shape(gil, &array, is_older));
            models.extend(route.model.filter(|_| !route.is_dead));
            ends.push((index, route.clone()));
            match graph {
                Some(graph) => graphs.push((route, graph)),
                None if array_type.takes_gradient(gil, &array) => {
                    let is_weight = route.container == Container::Model && !route.is_dead;
                    trainable.extend(is_weight.then(|| (Seen::of(&array), tally.used(block).charge.bytes)));
                    gradients.extend(array_type.gradient(gil, &array).map(|gradient| (route, gradient)));
                }
                None => {}
            }
        }
        tally.unoptimized_bytes += if self.has_stopped { 0 } else { optimized.bytes_left_out(&trainable) };
        tally.add_owners(owners::of(&nodes, &mut paths, ends));
        let is_training =
            |model: Seen| model.hold(gil)?.attributes()?.entry(c"training")?.integer().map(|flag| flag != 0);
        models.iter().for_each(|&model| tally.modules.add(gil, self.python, model, self.deadline));
        tally.is_training = models.into_iter().filter_map(is_training).chain(tally.is_training).max();
        gradients.iter().for_each(|(route, gradient)| _ = graphs::claim(gil, gradient, route, tally));
        graphs::follow(gil, self.python, graphs, self.deadline.for_searching(), tally);
    }

    /// Searches from the program's own modules, running frames and exceptions.
    pub fn start_at_program(&mut self, locals: &[Local], tally: &mut Tally) {
        // SAFETY: the GIL has been held since they were listed, or this is a copy, in which no function runs on.
        let locals = locals.iter().filter_map(|local| unsafe { local.root() });
        let mut modules = roots::modules(self.gil, self.python);
        self.seen.extend(modules.iter().map(|root| root.object));
        let main = modules.first().filter(|root| root.name.is_empty());
        let notebook = main.and_then(|main| Notebook::of(self.gil, self.python, main.object));
        let shell = notebook.as_ref().map(|notebook| notebook.shell);
        self.seen.extend(shell);
        let exceptions = roots::exceptions(self.gil, shell.is_some() || self.gil.system(c"ps1").is_some());
        let outputs = notebook.map_or_else(Vec::new, |Notebook { variables, outputs, .. }| {
            modules.remove(0);
            variables.into_iter().for_each(|root| self.add_root(root));
            outputs
        });
        modules.into_iter().filter(|root| !root.is_library()).for_each(|root| self.add_globals(root));
        let (of_libraries, own): (Vec<_>, Vec<_>) = locals.partition(|root| root.is_library());
        // The failing call's frames were at work, so their variables are named as if they still were.
        let with_traceback = |root: &Root| {
            let name = if root.kind == HolderKind::LastTraceback { root.name.clone() } else { String::new() };
            Some(Root::new(roots::latest_traceback(self.gil, root.object)?, name, root.kind))
        };
        let latest = exceptions.first().and_then(with_traceback);
        for group in [own, latest.into_iter().collect(), exceptions, outputs] {
            group.into_iter().for_each(|root| self.add_root(root));
            self.search();
        }
        // Memory from before attaching is known only by its holder, which should not be a library's passing variable.
        // Finishing may run code, so those variables are held until they have been followed.
        let held = tally.has_older_blocks().then(|| {
            let held: Vec<_> = of_libraries.iter().filter_map(|root| root.object.hold(self.gil)).collect();
            self.finish(tally);
            held
        });
        of_libraries.into_iter().for_each(|root| self.add_root(root));
        self.search();
        self.finish(tally);
        drop(held);
        if let Some(shell) = shell.filter(|_| tally.misses_much(None)) {
            self.seen.remove(&shell);
            self.add_root(Root::new(shell, "get_ipython()", HolderKind::Variable));
            self.search();
            self.finish(tally);
        }
    }

    /// Searches from installed packages' globals, where caches and registries live.
    pub fn start_at_libraries(&mut self, tally: &mut Tally) {
        roots::modules(self.gil, self.python)
            .into_iter()
            .filter(|root| root.is_library())
            .for_each(|root| self.add_globals(root));
        self.search();
        self.finish(tally);
    }

    /// Searches from the garbage that waits for the collector. With `only_own`, just from instances of the classes that
    /// the program names, which takes a fraction of the time.
    pub fn start_at_cycles(&mut self, collector: &Object, only_own: bool, tally: &mut Tally) -> Option<()> {
        let allocations = self.gil.loaded_module(c"sys")?.call(c"getallocatedblocks")?.integer()?;
        self.has_stopped |= allocations > MAX_ALLOCATIONS_FOR_CYCLES && self.deadline.is_tight()
            || self.deadline.for_searching().has_passed();
        let tracked = (!self.has_stopped).then(|| collector.call(c"get_objects"))??;
        let mut starts = Vec::new();
        Seen::of(&tracked).each_child_while(|object| {
            let class = object.class();
            // PyTorch makes the class of a custom function's `ctx`, which no module names.
            let is_own = || self.seen.contains(&class.object()) || class.name().ends_with("Backward");
            let is_wanted = !only_own || class.is(IS_HEAP_TYPE) && is_own();
            starts.extend((is_wanted && !class.is(IS_TYPE) && !self.seen.contains(&object)).then_some(object));
            true
        });
        // The list's references would count as ones from outside. Each object has others, so none is freed here.
        drop(tracked);
        let sorted = cycles::garbage(starts, &self.seen, self.deadline.for_searching());
        self.has_stopped |= sorted.is_none();
        let (garbage, alive) = sorted?;
        // What garbage refers to need not be garbage.
        self.seen.extend(alive.iter().copied());
        // An instance of one of the program's classes says more than the dictionary or method beside it.
        let (instances, others): (Vec<_>, Vec<_>) = garbage
            .into_iter()
            .partition(|object| object.class().is(IS_HEAP_TYPE) && ArrayType::of(object.class()).is_none());
        for group in [instances, others] {
            for object in group {
                if self.has_stopped {
                    break;
                }
                self.add_root(Root::new(
                    object,
                    format!("a reference cycle -> {}", object.class().name()),
                    HolderKind::Cycle,
                ));
                self.search();
            }
        }
        alive.iter().for_each(|object| self.seen.remove(object));
        if !only_own {
            roots::native_import_errors(&alive).for_each(|root| self.add_root(root));
            self.search();
        }
        self.finish(tally);
        Some(())
    }
}
