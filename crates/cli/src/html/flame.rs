//! The flame graph: every site's stack, with each run of a library's frames folded into one box.

use super::names::is_own;
use super::space::{Figures, Space, add};
use gpuleak_report::model::{CodeOrigin, Frame};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// How many of the leading [`Figures`] a box's width can stand for.
const MEASURES: usize = 4;
const DEEPEST: usize = 100;
const SYSTEM_LIBRARIES: [&str; 4] = ["libc.so", "libc-2.", "libpthread", "libstdc++"];

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The installed package that a Python frame is in.
fn package(frame: &Frame) -> Option<&str> {
    frame.file.as_deref().filter(|_| frame.module.is_none())?.rsplit_once("-packages/")?.1.split('/').next()
}

fn are_folded_together(a: &&Frame, b: &&Frame) -> bool {
    !is_own(a) && !is_own(b) && a.module.is_some() == b.module.is_some() && package(a) == package(b)
}

/// The frame that labels a folded run. For Python it is the innermost, which says what was being done. For native code
/// it is the call that was made: the outermost frame, other than those that start a thread.
fn stand_in<'a>(run: &[&'a Frame]) -> &'a Frame {
    let is_system = |module: &str| SYSTEM_LIBRARIES.iter().any(|name| file_name(module).starts_with(name));
    let call = run.iter().find(|frame| frame.module.as_deref().is_some_and(|module| !is_system(module)));
    call.unwrap_or(&run[run.len() - 1])
}

/// One frame for each box, outermost first.
fn folded(stack: &[Arc<Frame>]) -> Vec<&Frame> {
    let frames: Vec<_> =
        stack.iter().rev().map(Arc::as_ref).filter(|it| it.origin != CodeOrigin::Interpreter).collect();
    let mut boxes: Vec<_> = frames.chunk_by(are_folded_together).map(stand_in).collect();
    // Drop the native frames that start a process or a thread, which are the same in every stack.
    let is_start = |frame: &Frame| frame.function.as_deref() == Some("_start") || !is_own(frame);
    boxes.drain(..boxes.iter().position(|frame| frame.module.is_none() || !is_start(frame)).unwrap_or(0));
    boxes.truncate(DEEPEST);
    boxes
}

/// A box's name, its position and whether it is the user's.
fn label(frame: &Frame) -> (String, String, bool) {
    let function = frame.function.as_deref().unwrap_or_default();
    let file = frame.file.as_deref().map(|file| if is_own(frame) { file } else { file_name(file) });
    let position = file.zip(frame.line).map(|(file, line)| format!("{file}:{line}"));
    if is_own(frame) {
        return (function.into(), position.or_else(|| frame.address()).unwrap_or_default(), true);
    }
    let library = frame.module.as_deref().map(file_name).or(package(frame)).unwrap_or("Python");
    let name = if function.is_empty() { library.into() } else { format!("{library}: {function}") };
    (name, position.unwrap_or_default(), false)
}

#[derive(Default)]
struct Tree {
    labels: IndexSet<(String, String, bool)>,
    /// By parent and label. A parent comes before its children.
    nodes: IndexMap<(Option<usize>, usize), Figures>,
}

impl Tree {
    fn of(space: &Space) -> Self {
        let (mut tree, mut known) = (Self::default(), HashMap::new());
        for site in &space.sites {
            let mut parent = None;
            for frame in folded(&site.stack) {
                let label =
                    known.entry(std::ptr::from_ref(frame)).or_insert_with(|| tree.labels.insert_full(label(frame)).0);
                let node = tree.nodes.entry((parent, *label));
                parent = Some(node.index());
                let sum = node.or_default();
                *sum = add(*sum, space.figures(site));
            }
        }
        tree
    }
}

/// The `limit` widest boxes as `[parent, label, widths...]`, and under each one box without a label for its other
/// children. Parents come first.
pub fn tree(space: &Space, limit: usize) -> Value {
    let (tree, total) = (Tree::of(space), space.total(&space.sites));
    let share = |sum: &Figures| (0..MEASURES).map(|it| sum[it] as f64 / total[it].max(1) as f64).fold(0.0, f64::max);
    let mut widest: Vec<_> = tree.nodes.values().map(share).enumerate().collect();
    // No child is wider than its parent and the sort is stable, so a parent still comes first.
    widest.sort_by(|a, b| b.1.total_cmp(&a.1));
    let kept: IndexSet<_> = widest.iter().take(limit).map(|&(index, _)| index).collect();
    let (mut labels, mut boxes, mut rests) = (IndexSet::new(), Vec::new(), BTreeMap::<_, Figures>::new());
    for (&(parent, label), &sum) in widest.iter().filter_map(|&(index, _)| tree.nodes.get_index(index)) {
        let kept_parent = parent.and_then(|parent| kept.get_index_of(&parent));
        if boxes.len() < limit {
            boxes.push(json!([kept_parent, labels.insert_full(&tree.labels[label]).0, sum[..MEASURES]]));
        } else if kept_parent.is_some() == parent.is_some() {
            rests.entry(kept_parent).and_modify(|rest| *rest = add(*rest, sum)).or_insert(sum);
        }
    }
    boxes.extend(rests.into_iter().map(|(parent, sum)| json!([parent, null, sum[..MEASURES]])));
    json!({"labels": labels.into_iter().collect::<Vec<_>>(), "boxes": boxes})
}
