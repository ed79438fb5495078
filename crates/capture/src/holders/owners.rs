//! From the arrays that share a path to their owner: the last object that all of them are reached through.

use super::heap::Seen;
use super::paths::{Node, Paths, Route, parent_of};
use super::references::Handle;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::Container;
use std::rc::Rc;

#[derive(Clone)]
pub struct Owner {
    pub handle: Handle,
    /// The variable that the path starts from, unless that is an exception or garbage.
    pub variable: Option<Handle>,
    pub package: Option<Rc<str>>,
    /// How many threads have it in a running function.
    pub threads: u64,
}

/// Arrays have one owner if their routes agree in this.
pub type Key = (Rc<str>, bool, bool);

pub fn key_of(route: &Route) -> Key {
    (route.text.clone(), route.is_dead, route.model.is_some())
}

/// The last node that the paths to all `ends` share. A parent comes before its children, and all have one root.
fn last_shared(nodes: &[Node], ends: &[usize]) -> usize {
    let (mut shared, mut passed) = (ends[0], HashSet::default());
    for &end in ends {
        let mut index = end;
        // A node that was passed lies under the shared one already. Stopping there avoids quadratic time.
        while index != shared && !passed.contains(&index) {
            let later = if index > shared { &mut index } else { &mut shared };
            passed.insert(*later);
            let Some(parent) = parent_of(&nodes[*later]) else { break };
            *later = parent;
        }
    }
    shared
}

fn is_traceback(object: Seen) -> bool {
    object.class().is_named(c"traceback")
}

/// A model's parameters go with the model, and an old traceback's variables with the traceback.
fn owning_node(nodes: &[Node], route: &Route, ends: &[usize]) -> usize {
    let shared = last_shared(nodes, ends);
    let is_whole = |&index: &usize| match route.container {
        _ if route.is_dead => is_traceback(nodes[index].object),
        Container::Model => Some(nodes[index].object) == route.model,
        _ => false,
    };
    std::iter::successors(Some(shared), |&index| parent_of(&nodes[index])).filter(is_whole).last().unwrap_or(shared)
}

fn merge(handles: impl Iterator<Item = Handle>) -> Option<Handle> {
    handles.reduce(|mut all, other| {
        all.references.extend(other.references);
        all
    })
}

/// The owner for each kind of route, from the nodes at which those end.
pub fn of(nodes: &[Node], paths: &mut Paths, ends: Vec<(usize, Route)>) -> HashMap<Key, Owner> {
    let mut alike = HashMap::<Key, HashMap<usize, (Route, Vec<usize>)>>::default();
    for (end, route) in ends {
        alike.entry(key_of(&route)).or_default().entry(route.root).or_insert((route, Vec::new())).1.push(end);
    }
    let describe = |(key, by_root): (Key, HashMap<usize, (Route, Vec<usize>)>)| {
        let owning: Vec<_> = by_root.values().map(|(route, ends)| owning_node(nodes, route, ends)).collect();
        let threads: HashSet<_> = by_root.values().filter_map(|(route, _)| route.thread).collect();
        let owner = Owner {
            handle: merge(owning.iter().map(|&index| paths.handle(index, true)))?,
            variable: merge(owning.iter().filter_map(|&index| Some(paths.handle(paths.variable(index)?, false)))),
            package: paths.package(owning[0]),
            threads: threads.len() as u64,
        };
        Some((key, owner))
    };
    alike.into_iter().filter_map(describe).collect()
}
