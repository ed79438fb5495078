//! What to do. Each remedy is a row: when it applies, what it saves, and its words.

pub mod engine;
pub mod idle;
pub mod leak;
pub mod settings;
pub mod ways;
pub mod work;

use crate::model::RemedyKind;
use gpuleak_recording::Layer;
use gpuleak_recording::notes::{Holder, HolderKind, Purge};

const ON_CTX: &str = "An output that is stored on ctx forms a cycle with its graph. Use ctx.save_for_backward.";

const SAVED_BY_A_LIBRARY: &str = "A library has saved an exception, whose traceback keeps these alive. If it arose while the \
     library was imported, import that at the top of your program. If it is yours, pass on only str(error).";

const GATHERED_LOGITS: &str = "Trainer joins the logits of every batch on the card. Pass preprocess_logits_for_metrics to keep \
     only what the metric needs, or set eval_accumulation_steps to move them to the host.";

fn for_appending(layer: Layer) -> String {
    format!(
        "One array is appended to again and again. Keep only its latest part, or collect {} and join those.",
        host_copies(layer)
    )
}

/// What to do about a holder that a programmer does not think of.
pub fn for_holder(kind: HolderKind) -> Option<(RemedyKind, &'static str)> {
    Some(match kind {
        HolderKind::Variable => return None,
        HolderKind::Graph => {
            (RemedyKind::Graph, "These tensors keep their autograd graph. Store .item() or .detach() instead.")
        }
        HolderKind::Cycle => {
            (RemedyKind::Cycle, "These wait for Python's garbage collector. Break the cycle, or call gc.collect().")
        }
        HolderKind::OldTraceback => (
            RemedyKind::Traceback,
            "An earlier exception's traceback keeps these alive. Keep str(error) instead, and retry after the except block, not inside it.",
        ),
        HolderKind::LastTraceback => (
            RemedyKind::Notebook,
            "The last traceback keeps these alive. Replace it by running a cell with 1/0, then call gc.collect().",
        ),
        HolderKind::CellOutput => (
            RemedyKind::Notebook,
            "The notebook keeps each cell's result. Release Out[N] with %xdel _N, and end a cell with ; to keep none.",
        ),
    })
}

/// Whether garbage hangs on the `ctx` of a custom autograd function.
fn is_on_ctx(holder: &Holder) -> bool {
    holder.kind == HolderKind::Cycle && holder.path.split(" -> ").nth(1).is_some_and(|name| name.contains("Backward."))
}

/// The same for a holder that nothing can use any more.
pub fn for_dead(holder: &Holder) -> (RemedyKind, &'static str) {
    let is_librarys = holder.package.is_some() || holder.path.starts_with("an ImportError");
    if holder.kind == HolderKind::OldTraceback && is_librarys {
        return (RemedyKind::Traceback, SAVED_BY_A_LIBRARY);
    }
    let usual = for_holder(holder.kind).filter(|it| it.0 != RemedyKind::Graph).or(for_holder(HolderKind::OldTraceback));
    usual.filter(|_| !is_on_ctx(holder)).unwrap_or((RemedyKind::Cycle, ON_CTX))
}

/// What to do about memory that a purge freed.
pub fn for_purge(purge: Purge) -> Option<(RemedyKind, &'static str)> {
    Some(match purge {
        Purge::Garbage => return for_holder(HolderKind::Cycle),
        Purge::AutocastCache => (
            RemedyKind::AutocastCache,
            "autocast keeps a 16-bit copy of each weight until its block ends. Pass cache_enabled=False to it.",
        ),
        Purge::JitCache => (
            RemedyKind::JitCache,
            "jit's cache keeps each static argument and each function that it has compiled, with their arrays. Pass arrays \
             as ordinary arguments to one jitted function, or call jax.clear_caches().",
        ),
        Purge::FftPlans => (
            RemedyKind::Release,
            "CuPy keeps a plan for each size of FFT. Limit them with cupy.fft.config.get_plan_cache().set_size(1).",
        ),
        Purge::CompiledGraphs => (
            RemedyKind::PrivatePool,
            "A graph is kept for each shape of input. Pad the inputs to a few fixed shapes, or compile without \
             mode=\"reduce-overhead\".",
        ),
        Purge::Unknown => return None,
    })
}

/// What to keep in place of an array on the card.
pub fn host_copies(layer: Layer) -> &'static str {
    match layer {
        Layer::PyTorch => ".cpu() copies",
        Layer::MxNet => ".asnumpy() copies",
        Layer::CuPy => ".get() copies",
        Layer::Jax => "jax.device_get() copies",
        Layer::Rmm => "copies on the host (.to_pandas(), .copy_to_host())",
        _ => "copies on the host",
    }
}

/// A path as the program would write it.
pub fn written(path: &str) -> &str {
    path.split_once("() -> ").map_or(path, |(_, name)| name).trim_end_matches("[*]")
}
