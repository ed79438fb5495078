//! What to do about an owner that leaks.

use super::{for_holder, for_purge, host_copies, written};
use crate::diagnosis::owners::{Key, Moment, Owner, Use};
use crate::diagnosis::thresholds::{LEAST_ROUNDS, Share, is_nearly_all};
use crate::model::{Place, Purpose, Remedy, RemedyKind, Routine};
use crate::named::NamedSite;
use crate::source::Store;
use crate::words::{position, size};
use gpuleak_recording::notes::{Container, HolderKind, Purge, Trial};
use gpuleak_recording::{Amount, Layer, Memory, calls};
use std::sync::Arc;

type Advice = (RemedyKind, String);

/// The owners of one finding, the main one first.
pub struct Cause<'a, 'b> {
    moment: &'b Moment<'a>,
    pub owners: &'b [Owner<'a>],
    pub amount: Amount,
    largest: NamedSite<'a>,
    store: Option<Store>,
    /// The trial that released the main owner, while that had most of what it has now.
    release: Option<&'a Trial>,
    /// A purge that freed it, where no variable of the program's holds it.
    purge: Option<&'a Trial>,
}

/// For tensors that no Python variable holds: a call, made about as often, that makes PyTorch keep tensors.
pub fn keeping_call(moment: &Moment, owner: &Owner) -> Option<(&'static str, Arc<Place>)> {
    let is_unnamed = owner.holding.paths().is_empty() || owner.holding.kind() == HolderKind::Cycle;
    let calls = [calls::CREATE_GRAPH, calls::IPC_EXPORT]
        .into_iter()
        .filter(|_| is_unnamed && owner.kind().layer == Layer::PyTorch);
    let counted = calls.flat_map(|call| moment.run.calls_of(call).map(move |named| (call, named)));
    let (call, named) = counted.max_by_key(|(_, named)| named.site.allocated.blocks)?;
    (named.site.allocated.blocks >= Share::Twentieth.of(owner.size.rounds).max(LEAST_ROUNDS))
        .then(|| (call, named.located.place.clone()))
}

/// The same for a line nearby that sets a hook on tensors.
fn keeping_hook(moment: &Moment, owner: &Owner) -> Option<Arc<Place>> {
    let (stack, names) = (&owner.sites[0].located.stack, ["saved_tensors_hooks", "register_hook"]);
    owner.holding.paths().is_empty().then(|| moment.run.code.call_near(stack, &names))?
}

/// The same for a write in place. Its graph saves a view of the tensor that owns the graph, and no collector sees that cycle.
fn keeping_write(moment: &Moment, owner: &Owner) -> Option<Arc<Place>> {
    let is_possible =
        owner.holding.was_searched && owner.holding.paths().is_empty() && owner.kind().layer == Layer::PyTorch;
    is_possible.then(|| moment.run.code.write_to_own_slice(&owner.sites[0].located.stack))?
}

/// The line that keeps what no variable does, if the source shows one.
pub fn keeping_line(moment: &Moment, owner: &Owner) -> Option<Arc<Place>> {
    keeping_hook(moment, owner).or_else(|| keeping_write(moment, owner))
}

impl<'a, 'b> Cause<'a, 'b> {
    pub fn new(moment: &'b Moment<'a>, owners: &'b [Owner<'a>], largest: NamedSite<'a>) -> Self {
        let (main, amount) = (&owners[0], owners.iter().map(Owner::amount).sum::<Amount>());
        let store =
            main.holding.paths().first().and_then(|path| moment.run.code.store_into(&largest.located.stack, path));
        let release = if let Key::Path(path, _) = main.key { moment.trial_of(path) } else { None };
        let release =
            release.filter(|trial| Share::Half.is_exceeded(trial.held.bytes.max(trial.frees().bytes), amount.bytes));
        let is_nobodys = main.holding.first().is_none_or(|it| it.kind == HolderKind::Cycle || main.package().is_some());
        Self {
            moment,
            owners,
            amount,
            largest,
            store,
            release,
            purge: main.freeing_purge(moment).filter(|_| is_nobodys),
        }
    }

    pub fn main(&self) -> &'b Owner<'a> {
        &self.owners[0]
    }

    pub fn line_to_edit(&self) -> Option<Arc<Place>> {
        let of_call = keeping_call(self.moment, self.main()).map(|(_, place)| place);
        let names = [
            "register_forward_hook",
            "register_forward_pre_hook",
            "register_full_backward_hook",
            "register_backward_hook",
        ];
        let registering = || {
            self.is_in(Container::Hooks).then(|| self.moment.run.code.call_near(&self.largest.located.stack, &names))?
        };
        of_call
            .or_else(registering)
            .or(self.store.as_ref().map(|it| it.place.clone()))
            .or_else(|| keeping_line(self.moment, self.main()))
    }

    /// Whether a trial showed that releasing the holders is no cure. A running library may share them for the moment.
    pub fn resists_release(&self) -> bool {
        let failed = |it: &Trial| it.still_held_by.is_none() && Share::Half.is_exceeded(it.left.bytes, it.held.bytes);
        self.purge.is_none() && self.release.is_some_and(failed) && !self.moment.is_error()
    }

    fn is_kept_by(&self, call: &str) -> bool {
        keeping_call(self.moment, self.main()).is_some_and(|(known, _)| known == call)
    }

    fn is_in(&self, container: Container) -> bool {
        self.main().holding.container() == container
    }

    fn host_copies(&self) -> &'static str {
        host_copies(self.largest.site.kind.layer)
    }
}

fn when(applies: bool, kind: RemedyKind, text: &str) -> Option<Advice> {
    applies.then(|| (kind, text.into()))
}

fn for_graphs(cause: &Cause) -> Option<Advice> {
    let (holding, code) = (&cause.main().holding, &cause.moment.run.code);
    let is_collection = holding.paths().first().is_some_and(|path| path.ends_with("[*]"));
    let text = match is_collection {
        true => "These tensors keep their autograd graph. Store .item() or .detach().cpu() instead.",
        false => {
            "Each new value keeps the autograd graph of all before it. Use .detach() at each step, or .item() for a number."
        }
    };
    let has_no_backward = cause.moment.steps.backward_began < cause.main().size.growth.before_last(Share::Half);
    let more = match has_no_backward && cause.moment.steps.count > 0 {
        true if code.calls_backward(&cause.largest.located.stack) => {
            " If a backward pass needs them, run it sooner, on fewer steps."
        }
        true => " No backward pass ran meanwhile, so this loop could also run under torch.no_grad().",
        false => "",
    };
    holding.has_graphs().then(|| (RemedyKind::Graph, format!("{text}{more}")))
}

/// The most particular first. The first that applies is the advice.
const ROWS: [fn(&Cause) -> Option<Advice>; 22] = [
    |it| {
        let text = "backward(create_graph=True) makes each leaf and its .grad keep each other alive. Use torch.autograd.grad, \
                    or set .grad = None after use.";
        when(it.is_kept_by(calls::CREATE_GRAPH), RemedyKind::CreateGraph, text)
    },
    |it| {
        let text = "PyTorch keeps a tensor that was exported through CUDA IPC until a consumer has opened and released it. \
                    Export one buffer and reuse it, or have each export received.";
        when(it.is_kept_by(calls::IPC_EXPORT), RemedyKind::Ipc, text)
    },
    |it| when(it.largest.is_in(Routine::GatheringLogits), RemedyKind::GatheredLogits, super::GATHERED_LOGITS),
    |it| when(it.main().holding.first().is_some_and(super::is_on_ctx), RemedyKind::Cycle, super::ON_CTX),
    |it| {
        let is_jits = it.is_in(Container::JitCache) && it.store.is_none()
            || it.largest.site.kind.layer == Layer::Jax && it.main().holding.is_unheld;
        let (kind, text) = for_purge(it.purge.and_then(|trial| trial.purge).or(is_jits.then_some(Purge::JitCache))?)?;
        when(true, kind, text)
    },
    |it| {
        when(
            it.is_in(Container::Metric),
            RemedyKind::Metric,
            "This metric keeps its inputs until it is reset. Call its reset() after each compute().",
        )
    },
    |it| {
        for_holder(it.main().holding.kind())
            .filter(|it| it.0 != RemedyKind::Graph)
            .map(|(kind, text)| (kind, text.into()))
    },
    |it| {
        when(
            it.is_in(Container::Hooks),
            RemedyKind::Hook,
            "Hooks pile up on this module. Register the hook once, or call remove() on its handle after use.",
        )
    },
    |it| {
        let text = "A hook that keeps or returns its own tensor makes a cycle that Python cannot collect. Have it keep or return x.detach().";
        when(keeping_hook(it.moment, it.main()).is_some(), RemedyKind::Hook, text)
    },
    |it| {
        let is_unnamed = it.moment.is_error() && it.main().holding.paths().is_empty() && it.main().holding.was_searched;
        let place = it.moment.run.code.comprehension_in(&it.largest.located.stack).filter(|_| is_unnamed)?;
        let (line, copies) = (position(&place), it.host_copies());
        let text = format!(
            "The comprehension at {line} gathers these. Have it keep {copies}, and move each back when it is used."
        );
        Some((RemedyKind::Bound, text))
    },
    |it| {
        let text = "A result that is written into the tensor it came from can make an autograd graph keep itself alive. Build \
                    a new tensor instead, with torch.cat or from a .clone() made after the reads. Or use torch.no_grad().";
        when(keeping_write(it.moment, it.main()).is_some(), RemedyKind::Cycle, text)
    },
    for_graphs,
    |it| {
        let copy = if it.largest.site.kind.layer == Layer::PyTorch { "clone" } else { "copy" };
        let text = format!("Each is a small view that keeps its whole array alive. Store a .{copy}() of the view.");
        when(it.main().holding.has_over(Share::Half, |holder| holder.hidden_bytes), RemedyKind::View, &text)
    },
    |it| {
        let text = "A hook stores these at every call. Call remove() on its handle when done, or empty the container after each use.";
        when(it.store.as_ref().is_some_and(|store| store.is_in_hook), RemedyKind::Hook, text)
    },
    |it| {
        let text =
            "Each session has its own copy of the weights. Make one for each model and reuse it, or drop the old ones.";
        let are_sessions =
            it.largest.site.kind.layer.facts().session.is_some() && it.largest.purpose == Purpose::Weights;
        when(are_sessions, RemedyKind::Release, text)
    },
    |it| {
        Some((
            RemedyKind::Bound,
            format!(
                "The container has a bound, but would hold about {} when full. Lower it, or keep {}.",
                size(it.main().holding.full_bytes?.max(it.amount.bytes)),
                it.host_copies()
            ),
        ))
    },
    |it| {
        let text = "This cache keeps each call's arguments and result. Remove it, or use functools.lru_cache with a small maxsize.";
        when(it.store.as_ref().is_some_and(|store| store.is_cache), RemedyKind::Bound, text)
    },
    |it| {
        let (function, copies) = (it.main().gathering_call(it.moment)?, it.host_copies());
        let text = format!(
            "One call of {function}() gathers all its results on the card. Give it the input in pieces, and keep {copies}."
        );
        Some((RemedyKind::Release, text))
    },
    |it| {
        let text = format!(
            "{} keeps these itself. Look for its way to reset or limit that, or give it {}.",
            it.main().package()?,
            it.host_copies()
        );
        when(it.store.is_none(), RemedyKind::Release, &text)
    },
    |it| {
        let text = super::for_appending(it.largest.site.kind.layer);
        when(it.main().size.is_reallocated && it.largest.site.kind.is_array(), RemedyKind::Concatenation, &text)
    },
    |it| {
        let (main, copies) = (it.main(), it.host_copies());
        let text = match main.usage {
            Use::ByTheWork => {
                format!("The work reads these, but they outgrow the card. Bound the container, or keep {copies}.")
            }
            Use::Afterwards => {
                format!("These are results, and have been read. Release them after that, or keep {copies}.")
            }
            _ => return None,
        };
        when(!main.holding.main.is_empty() && main.holding.models() <= 1, RemedyKind::Bound, &text)
    },
    |it| Some((RemedyKind::Release, general(it))),
];

fn general(cause: &Cause) -> String {
    let (kind, main, copies) = (cause.largest.site.kind, cause.main(), cause.host_copies());
    match kind.layer {
        _ if kind.memory == Memory::Pinned => {
            "This is page-locked host memory. Free or reuse each buffer once its copy is done.".into()
        }
        _ if cause.largest.purpose == Purpose::Workspace && kind.is_array() => {
            "PyTorch keeps a workspace for each thread and stream that it has seen. Use a few, and reuse them.".into()
        }
        _ if cause.largest.purpose == Purpose::Workspace => {
            "A library's handles or plans pile up. Destroy each, or make one and reuse it.".into()
        }
        Layer::Cuda if main.holding.main.is_empty() => {
            "Free these blocks on every path, early returns and errors included, or allocate once and reuse.".into()
        }
        Layer::PyTorch if main.holding.is_unheld => {
            "Native code keeps these: an autograd graph that refers to itself, which torch.no_grad() prevents, or an \
             extension that this line passes them to."
                .into()
        }
        _ if main.holding.is_unheld => {
            "Native code keeps these. Look at the library or extension that this line passes them to.".into()
        }
        _ if main.holding.models() > 1 => {
            "Each entry is a whole model. Keep only its score or a copy of its weights on the host.".into()
        }
        _ => match main.holding.first().filter(|_| main.holding.is_collection()) {
            Some(holder) => {
                format!("Drop the entries of {} that are done with, or keep {copies} instead.", written(holder.owner()))
            }
            None => format!("Drop the references, bound the container, or keep {copies} instead."),
        },
    }
}

pub fn remedies(cause: &Cause) -> Vec<Remedy> {
    let advice = ROWS.iter().find_map(|row| row(cause)).filter(|_| !cause.resists_release());
    let weigh = |(kind, mut text): Advice| {
        let trial =
            cause.purge.or(cause.release).filter(|trial| is_nearly_all(trial.frees().bytes, cause.amount.bytes));
        if let Some(others @ [_, ..]) = trial.and_then(|trial| trial.released.get(1..)) {
            text += &format!(" They are also held by {}.", others.join(", "));
        }
        let needed_bytes = cause.amount.bytes - Share::Quarter.of(cause.amount.bytes);
        match trial {
            Some(trial) => Remedy::tried(kind, text, trial.frees().bytes, needed_bytes),
            // What the program frees by hand is exactly what it allocated.
            None => Remedy {
                estimate: cause.largest.site.kind.is_array(),
                ..Remedy::estimated(kind, text, cause.amount.bytes, needed_bytes)
            },
        }
    };
    advice.map(weigh).into_iter().collect()
}
