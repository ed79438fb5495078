//! Rolling memory up by purpose, by module and by shape.

use crate::grouped;
use crate::model::{CodeOrigin, MakerBytes, MakerKind, Makeup, Purpose, PurposeBytes, Routine, ShapeBytes};
use crate::named::answers::Answers;
use crate::named::{NamedRecording, NamedSite};
use crate::words;
use gpuleak_recording::notes::{Container, HolderKind, ModuleName};
use gpuleak_recording::{Layer, Shape};
use std::cmp::Reverse;

const ROWS: usize = 100;
const MAKERS_OF_A_SHAPE: usize = 3;
/// Functions that move or pass on arrays of every kind. The user's line says more than their name.
const PLUMBING: [&str; 8] = ["to", "cuda", "convert", "apply", "forward", "wrapper", "inner", "send_to_device"];

/// A group of arrays with the same site, purpose, module and shape.
pub struct Part<'a> {
    pub named: NamedSite<'a>,
    pub purpose: Purpose,
    pub module: Option<&'a ModuleName>,
    pub shape: Option<&'a Shape>,
    pub count: Option<u64>,
    pub bytes: u64,
}

/// A module's path with `*` for each index. A whole model, or one with only indexes for a path, goes by its class.
pub fn module_pattern(module: &ModuleName) -> String {
    let parts = module.path.split('.').map(|part| if part.parse::<u64>().is_ok() { "*" } else { part });
    match parts.collect::<Vec<_>>().join(".") {
        path if path.chars().all(|c| "*.".contains(c)) => module.class.clone(),
        path => path,
    }
}

/// The part of a repeated block that a module lies in: `layers.*.mlp` for `layers.*.mlp.up`.
fn rolled_up(pattern: &str) -> &str {
    let is_name = |c| !"*.".contains(c);
    let name_at = pattern.find('*').and_then(|star| Some(star + pattern[star..].find(is_name)?));
    name_at.and_then(|at| Some(&pattern[..at + pattern[at..].find('.')?])).unwrap_or(pattern)
}

type Maker = (String, MakerKind);

fn maker(run: &NamedRecording, part: &Part) -> Maker {
    let mut inner = part.named.located.stack.iter().take_while(|frame| frame.origin != CodeOrigin::User);
    // The frame that hands JAX's work to its compiler is the same for every operator.
    let names_operator = part.named.site.kind.layer != Layer::Jax;
    let is_operator = |name: &String| !name.starts_with(['_', '<']) && !PLUMBING.contains(&name.as_str());
    let function =
        || inner.find(|frame| names_operator && frame.module.is_none())?.function.clone().filter(is_operator);
    let line = || words::position(&part.named.located.place);
    let node = run.shape_of(part.named.site).and_then(|noted| noted.node.clone());
    match (part.purpose, part.module) {
        (Purpose::Weights | Purpose::OptimizerState | Purpose::OptimizerTemporaries, _)
        | (Purpose::Workspace | Purpose::Temporaries, _) => (words::purpose(part.purpose).into(), MakerKind::Purpose),
        (_, Some(module)) => (rolled_up(&module_pattern(module)).into(), MakerKind::Module),
        (_, None) => (node.or_else(function).map(|name| (name, MakerKind::Operator)))
            .unwrap_or_else(|| (line().rsplit('/').next().unwrap_or_default().into(), MakerKind::Line)),
    }
}

/// Refines a site's purpose. The two flags carry what only a snapshot or a trace can show.
pub fn finer_purpose(run: &NamedRecording, named: NamedSite, is_saved: bool, is_temporary: bool) -> Purpose {
    let node = run.shape_of(named.site).and_then(|noted| noted.node.as_deref()).unwrap_or_default();
    match named.purpose {
        Purpose::OptimizerState if is_temporary => Purpose::OptimizerTemporaries,
        Purpose::Gradients if node.contains("Loss") || node.starts_with("LogSoftmax") => Purpose::Loss,
        Purpose::Activations | Purpose::Other if named.is_in(Routine::Loss) => Purpose::Loss,
        Purpose::Activations | Purpose::Other if is_saved => Purpose::SavedActivations,
        Purpose::Activations | Purpose::Other if named.is_in(Routine::KeyValueCache) => Purpose::KeyValueCache,
        purpose => purpose,
    }
}

/// The sums of the parts that have the same key, the largest first.
fn sums<T, K: std::hash::Hash + Eq>(
    parts: impl Iterator<Item = (T, u64)>,
    key: impl Fn(&(T, u64)) -> K,
) -> impl Iterator<Item = (Vec<T>, u64)> {
    let sum = |alike: Vec<(T, u64)>| {
        let bytes = alike.iter().map(|part| part.1).fold(0, u64::saturating_add);
        (alike.into_iter().map(|part| part.0).collect(), bytes)
    };
    let mut all: Vec<_> = grouped(parts, key).into_iter().map(sum).collect();
    all.sort_by_key(|&(_, bytes)| Reverse(bytes));
    all.into_iter().take(ROWS)
}

pub fn of_parts(run: &NamedRecording, parts: &[Part]) -> Makeup {
    let made: Vec<_> = parts.iter().map(|part| (part, maker(run, part))).collect();
    let all = || made.iter().map(|it| (it, it.0.bytes));
    let is_workspace = |part: &Part| matches!(part.purpose, Purpose::Workspace | Purpose::Temporaries);
    let describe = |(alike, bytes): (Vec<&(&Part, Maker)>, u64)| {
        let makers = sums(alike.iter().map(|&(part, (name, _))| (name, part.bytes)), |it| it.0);
        ShapeBytes {
            shape: alike[0].0.shape.filter(|_| !is_workspace(alike[0].0)).into(),
            workspace: is_workspace(alike[0].0),
            count: alike.iter().try_fold(0u64, |sum, it| sum.checked_add(it.0.count?)),
            bytes,
            made_by: makers.take(MAKERS_OF_A_SHAPE).map(|(names, _)| names[0].clone()).collect(),
        }
    };
    Makeup {
        by_purpose: sums(all(), |it| it.0.0.purpose)
            .map(|(alike, bytes)| PurposeBytes { purpose: alike[0].0.purpose, bytes })
            .collect(),
        by_module: sums(all(), |it| &it.0.1)
            .map(|(alike, bytes)| MakerBytes { name: alike[0].1.0.clone(), kind: alike[0].1.1, bytes })
            .collect(),
        by_shape: sums(all(), |it| (!is_workspace(it.0.0)).then_some(it.0.0.shape)).map(describe).collect(),
    }
}

/// How many arrays of the site's largest size make up `bytes`, unless smaller ones are among them.
fn count(named: NamedSite, each_bytes: u64, bytes: u64) -> Option<u64> {
    let (count, allocated) = (bytes.checked_div(each_bytes)?, named.site.allocated);
    let are_all_alike = allocated.bytes / allocated.blocks.max(1) >= each_bytes;
    // One call often makes a large array and a few tiny ones.
    (count > 0 && (are_all_alike || bytes % each_bytes <= each_bytes / 100)).then_some(count)
}

/// The makeup of `held`, from each site's bytes, its largest array, and its holders in `answers`.
pub fn of_sites<'a>(
    run: &'a NamedRecording,
    answers: &Answers,
    held: impl Iterator<Item = (NamedSite<'a>, u64)>,
) -> Makeup {
    let held: Vec<_> = held.filter(|&(named, bytes)| bytes > 0 && named.site.kind.is_in_use()).collect();
    let is_forward_over = held.iter().any(|(named, _)| named.is_in(Routine::Loss) || named.site.kind.backward);
    // The backward passes matter only then, and finding them reads every site of the recording.
    let searched: &[_] = if is_forward_over { &run.recording.sites } else { &[] };
    let passes = || searched.iter().filter(|site| site.kind.backward);
    let first_pass = passes().map(|site| site.first_allocation_clock).min().unwrap_or(0);
    let last_pass = passes().map(|site| site.last_allocation_clock).max().unwrap_or(0);
    let part = |(named, bytes): (NamedSite<'a>, u64)| {
        let (noted, holders) = (run.shape_of(named.site), answers.holders(named.site.id));
        // No walk is made at the peak, so assume that activations still live at the loss are saved for backward,
        // if backward passes followed both the site's first and last allocation. In an evaluation they do not.
        let is_trained = named.site.first_allocation_clock < first_pass && named.site.last_allocation_clock < last_pass;
        let is_saved =
            holders.first().map_or(is_forward_over && is_trained && named.purpose == Purpose::Activations, |it| {
                it.kind == HolderKind::Graph
            });
        let is_temporary =
            named.is_in(Routine::OptimizerStep) && holders.iter().all(|it| it.container != Container::Optimizer);
        let shape = noted.and_then(|noted| noted.shape.as_ref());
        Part {
            named,
            purpose: finer_purpose(run, named, is_saved, is_temporary),
            module: noted.and_then(|noted| noted.module.as_ref()),
            shape,
            count: noted.and_then(|it| count(named, shape?.bytes().unwrap_or(it.bytes).max(512).min(it.bytes), bytes)),
            bytes,
        }
    };
    of_parts(run, &held.into_iter().map(part).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::{ModuleName, module_pattern, rolled_up};

    #[test]
    fn modules_roll_up_to_the_parts_of_their_repeated_block() {
        for (path, name) in [
            ("model.layers.12.mlp.up_proj", "model.layers.*.mlp"),
            ("stages.1.3.conv", "stages.*.*.conv"),
            ("layers.0", "layers.*"),
            ("lm_head", "lm_head"),
            ("4", "Linear"),
            ("", "Linear"),
        ] {
            assert_eq!(rolled_up(&module_pattern(&ModuleName { path: path.into(), class: "Linear".into() })), name);
        }
    }
}
