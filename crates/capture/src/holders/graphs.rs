//! What only a tensor holds: its gradient, and the tensors that its autograd graph has saved.
//!
//! Saved tensors are asked for in their packed form, so none of the program's hooks runs. Where PyTorch is too old for that,
//! only the nodes are counted.

use super::arrays::ArrayType;
use super::deadline::Deadline;
use super::heap::{Class, IS_HEAP_TYPE, Seen};
use super::paths::Route;
use super::tally::Tally;
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::{Container, HolderKind};
use std::ffi::CString;

/// Releasing the references to more nodes would not fit in the time that is left after the deadline.
const MAX_NODES: usize = 30_000;

/// Gives the block of `object` to `route`, if it is an array.
pub fn claim(gil: Gil, object: &Object, route: &Route, tally: &mut Tally) -> Option<()> {
    let array_type = ArrayType::of(Seen::of(object).class())?;
    let block = tally.block_at(array_type.address(gil, object, tally)?)?;
    tally.claim(block, route, array_type.extent(gil, object));
    Some(())
}

fn saved_names(gil: Gil, python: &Interpreter, class: Class) -> Vec<CString> {
    let keys =
        class.dictionaries().flat_map(|members| members.entries(gil)).filter_map(|(key, _)| key.text(python.layout));
    keys.filter(|name| name.starts_with("_raw_saved_")).filter_map(|name| CString::new(name).ok()).collect()
}

fn kept_by(gil: Gil, node: &Object, names: &[CString]) -> Vec<Object> {
    let (class, mut kept) = (Seen::of(node).class(), Vec::new());
    for saved in names.iter().filter_map(|name| node.attribute(name)) {
        kept.extend(saved.elements().chain(Seen::of(&saved).hold(gil)).filter_map(|packed| packed.attribute(c"data")));
    }
    if class.is_named(c"AccumulateGrad") {
        kept.extend(node.attribute(c"variable"));
    } else if let Some(attributes) = class.is(IS_HEAP_TYPE).then(|| node.attributes()).flatten() {
        // The node of a custom function is its `ctx`.
        kept.extend(Seen::of(&attributes).entries(gil).filter_map(|(_, value)| value.hold(gil)));
    }
    kept
}

/// Follows each graph from its last node. A node belongs to the first route that reaches it.
pub fn follow(gil: Gil, python: &Interpreter, graphs: Vec<(Route, Object)>, deadline: Deadline, tally: &mut Tally) {
    // Nodes are held, so that each keeps one address.
    let (mut held, mut seen, mut names) = (Vec::new(), HashSet::default(), HashMap::default());
    for (route, last) in graphs {
        let kind = if route.kind == HolderKind::Variable { HolderKind::Graph } else { route.kind };
        let (route, mut waiting) = (
            Route {
                kind,
                is_in_graph: true,
                container: if route.container == Container::Model { Container::Plain } else { route.container },
                ..route
            },
            vec![last],
        );
        while let Some(node) =
            waiting.pop().filter(|_| (held.len() < MAX_NODES || !deadline.is_tight()) && !deadline.has_passed())
        {
            let class = Seen::of(&node).class();
            if class.is_named(c"NoneType") || !seen.insert(Seen::of(&node)) {
                continue;
            }
            // A backward pass on another thread frees saved tensors without the GIL.
            if !tally.is_in_backward_pass() {
                let names = names.entry(class).or_insert_with(|| saved_names(gil, python, class));
                kept_by(gil, &node, names).iter().for_each(|tensor| _ = claim(gil, tensor, &route, tally));
            }
            let edges = node.attribute(c"next_functions");
            waiting.extend(edges.iter().flat_map(Object::elements).filter_map(|edge| edge.elements().next()));
            *tally.graphs.entry(route.text.clone()).or_default() += 1;
            held.push(node);
        }
    }
}
