//! Remedies for a pile.

use super::{for_holder, weigh};
use crate::diagnosis::code::{self, Store};
use crate::diagnosis::pile::Pile;
use crate::diagnosis::{NamedRecording, NamedSite};
use crate::model::{Place, Purpose, Remedy, RemedyKind, Routine};
use crate::words::size;
use gpuleak_recording::notes::{Container, HolderKind};
use gpuleak_recording::{Amount, Layer, Memory, calls};
use std::sync::Arc;

pub const GATHERED_LOGITS: &str = "Trainer joins the logits of every batch on the card. Pass preprocess_logits_for_metrics to keep \
    only what the metric needs, or set eval_accumulation_steps to move them to the host.";

/// The piles of one finding, the main one first.
pub struct Cause<'a, 'b> {
    run: &'b NamedRecording<'a>,
    pub piles: &'b [Pile<'a>],
    largest: NamedSite<'a>,
    amount: Amount,
    store: Option<Store>,
}

/// For a pile of tensors that no Python variable holds: a call, made about as often, that makes PyTorch keep tensors.
pub fn unseen_holder(run: &NamedRecording, pile: &Pile) -> Option<(&'static str, Arc<Place>)> {
    let is_unnamed = pile.holders.paths().is_empty() || pile.holders.kind() == HolderKind::Cycle;
    let counted = run.counted_calls.iter().filter(|_| is_unnamed && pile.sites[0].site.kind.layer == Layer::PyTorch);
    let (call, _, place) = counted.filter(|&&(_, count, _)| count >= (pile.steps / 16).max(3)).max_by_key(|it| it.1)?;
    Some((call, place.clone()))
}

impl<'a, 'b> Cause<'a, 'b> {
    pub fn new(run: &'b NamedRecording<'a>, piles: &'b [Pile<'a>], largest: NamedSite<'a>, amount: Amount) -> Self {
        let store =
            piles[0].holders.paths().first().and_then(|path| code::store_into(run, &largest.located.stack, path));
        Self { run, piles, largest, amount, store }
    }

    pub fn main(&self) -> &'b Pile<'a> {
        &self.piles[0]
    }

    pub fn line_to_edit(&self) -> Option<Arc<Place>> {
        unseen_holder(self.run, self.main()).map(|(_, place)| place).or(self.store.as_ref().map(|it| it.place.clone()))
    }

    /// The bytes of all piles, each weighted by `share`.
    fn bytes(&self, share: impl Fn(&Pile) -> f64) -> u64 {
        self.piles.iter().map(|pile| pile.amount().bytes as f64 * share(pile)).sum::<f64>() as u64
    }

    /// A remedy that removes the whole pile, if it applies.
    fn whole(&self, applies: bool, kind: RemedyKind, text: &str) -> Option<Remedy> {
        applies.then(|| Remedy::new(kind, text, Some(self.amount.bytes)))
    }

    fn is_kept_by(&self, call: &str) -> bool {
        unseen_holder(self.run, self.main()).is_some_and(|(known, _)| known == call)
    }
}

/// The surest first.
const ROWS: [fn(&Cause) -> Option<Remedy>; 11] = [
    |it| {
        let text = "backward(create_graph=True) makes each leaf and its .grad keep each other alive. Use torch.autograd.grad, \
                    or set .grad = None after use.";
        it.whole(it.is_kept_by(calls::CREATE_GRAPH), RemedyKind::CreateGraph, text)
    },
    |it| {
        let text = "PyTorch keeps a tensor that was exported through CUDA IPC until a consumer has opened and released it. \
                    Export one buffer and reuse it, or have each export received.";
        it.whole(it.is_kept_by(calls::IPC_EXPORT), RemedyKind::Ipc, text)
    },
    |it| it.whole(it.main().is_made_by(Routine::GatheringLogits), RemedyKind::GatheredLogits, GATHERED_LOGITS),
    |it| {
        let (holders, is_jax) = (&it.main().holders, it.largest.site.kind.layer == Layer::Jax);
        let text = "jit's cache keeps each static argument and each function that it has compiled, with their arrays. Pass \
                    arrays as ordinary arguments to one jitted function, or call jax.clear_caches().";
        it.whole(holders.container() == Container::JitCache || is_jax && holders.is_unheld, RemedyKind::JitCache, text)
    },
    |it| {
        let text = "This metric keeps its inputs until it is reset. Call its reset() after each compute().";
        it.whole(it.main().holders.container() == Container::Metric, RemedyKind::Metric, text)
    },
    |it| {
        let (kind, text) = for_holder(it.main().holders.kind()).filter(|&(kind, _)| kind != RemedyKind::Graph)?;
        let is_ctx = it.main().holders.paths()[0].split(" -> ").nth(1).is_some_and(|name| name.contains("Backward."));
        let on_ctx = "An output that is stored on ctx forms a cycle with its graph. Use ctx.save_for_backward.";
        it.whole(true, kind, if is_ctx { on_ctx } else { text })
    },
    |it| {
        let text = "Hooks pile up on this module. Register the hook once, or call remove() on its handle after use.";
        it.whole(it.main().holders.container() == Container::Hooks, RemedyKind::Hook, text)
    },
    |it| {
        let share = |pile: &Pile| match pile.holders.graph {
            Some(_) => 1.0,
            None => pile.holders.share(|holder| if holder.kind == HolderKind::Graph { holder.amount.bytes } else { 0 }),
        };
        let (kind, text) = for_holder(HolderKind::Graph)?;
        Some(it.bytes(share))
            .filter(|&bytes| bytes > it.amount.bytes / 10)
            .map(|bytes| Remedy::new(kind, text, Some(bytes)))
    },
    |it| {
        let bytes = it.bytes(|pile| {
            pile.holders.share(|holder| if holder.kind == HolderKind::Graph { 0 } else { holder.hidden_bytes })
        });
        let copy = if it.largest.site.kind.layer == Layer::PyTorch { "clone" } else { "copy" };
        let text = format!("Each is a small view that keeps its whole array alive. Store a .{copy}() of the view.");
        (bytes > it.amount.bytes / 2).then(|| Remedy::new(RemedyKind::View, text, Some(bytes)))
    },
    |it| {
        let text = "A hook stores these at every call. Call remove() on its handle when done, or empty the container after each use.";
        it.whole(it.store.as_ref().is_some_and(|store| store.is_in_hook), RemedyKind::Hook, text)
    },
    |it| {
        let text = format!(
            "The container has a bound, but would hold {} when full. Lower it.",
            size(it.main().holders.full_bytes()?)
        );
        it.whole(true, RemedyKind::Bound, &text)
    },
];

fn general(cause: &Cause) -> Remedy {
    let (kind, pile) = (cause.largest.site.kind, cause.main());
    let copies = kind.layer.facts().host_copies;
    let text = match kind.layer {
        _ if kind.memory == Memory::Pinned => {
            "This is page-locked host memory. Free or reuse each buffer once its copy is done.".into()
        }
        _ if cause.largest.purpose == Purpose::Workspace => {
            "A library's handles or plans pile up. Destroy each, or make one and reuse it.".into()
        }
        Layer::Cuda if pile.holders.main.is_empty() => {
            "Free these blocks on every path, early returns and errors included, or allocate once and reuse.".into()
        }
        _ if pile.is_regrown => {
            let text = format!(
                "One array is appended to for ever. Keep only its latest part, or collect {copies} and join those."
            );
            return Remedy::new(RemedyKind::Concatenation, text, Some(cause.amount.bytes));
        }
        _ if pile.holders.is_unheld => {
            "Native code keeps these. Look at the library or extension that this line passes them to.".into()
        }
        _ => format!("Drop the references, bound the container, or keep {copies} instead."),
    };
    Remedy::new(RemedyKind::Release, text, Some(cause.amount.bytes))
}

/// The general remedy follows only where no particular one is enough.
pub fn remedies(cause: &Cause) -> Vec<Remedy> {
    let (mut remedies, nearly_all): (Vec<_>, _) =
        (ROWS.iter().filter_map(|row| row(cause)).collect(), cause.amount.bytes / 4 * 3);
    if remedies.iter().all(|remedy| remedy.saves_bytes < Some(nearly_all)) {
        remedies.push(general(cause));
    }
    weigh(&mut remedies, nearly_all);
    remedies.sort_by_key(|remedy| remedy.saves_bytes < Some(cause.amount.bytes / 2));
    remedies
}
