//! What to do about a finding.

use serde::Serialize;

/// The kinds of remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemedyKind {
    /// Do not keep the autograd graph.
    Graph,
    /// Keep a copy in place of a view.
    View,
    /// Remove a hook.
    Hook,
    /// Break the cycle that `create_graph=True` makes.
    CreateGraph,
    /// Break a reference cycle.
    Cycle,
    /// Do not keep an exception.
    Traceback,
    /// Release what a notebook keeps.
    Notebook,
    /// Stop exporting new buffers to another process.
    Ipc,
    /// Keep objects out of `jit`'s cache.
    JitCache,
    /// Turn the cache of `autocast` off.
    AutocastCache,
    /// Let fewer threads work at once.
    Concurrency,
    /// Reuse one stream.
    Stream,
    /// Reset a metric.
    Metric,
    /// Keep Trainer from gathering logits on the card.
    GatheredLogits,
    /// Lower a container's limit.
    Bound,
    /// Stop appending to one array.
    Concatenation,
    /// Free, destroy or drop what piles up.
    Release,
    /// Release what is no longer used.
    Idle,
    /// Release or reuse a private pool.
    PrivatePool,
    /// Shrink the optimizer's temporaries.
    OptimizerTemporaries,
    /// Shrink the key-value cache.
    KeyValueCache,
    /// Use a fused attention kernel.
    Attention,
    /// Turn gradients off.
    NoGrad,
    /// Turn gradients off for weights that no optimizer has.
    Freeze,
    /// Use a smaller batch.
    Batch,
    /// Accumulate the gradients of several smaller batches.
    Accumulation,
    /// Keep the optimizer's state in 8 bits.
    OptimizerState,
    /// Recompute activations.
    Checkpointing,
    /// Use 16-bit activations.
    Precision,
    /// Take the loss over pieces of the tokens.
    ChunkedLoss,
    /// Spread the model's state over several cards.
    Sharding,
    /// Make several of these changes together.
    Combination,
    /// Use a smaller value of the setting that was varied.
    Setting,
    /// Shrink or shard the model.
    ModelSize,
    /// Shrink a compiled computation's temporaries.
    Temporaries,
    /// Shrink one request.
    Request,
    /// Change the pool's settings, or the order of allocations.
    Allocator,
    /// Get away from other processes.
    Neighbour,
    /// Hold less at once.
    Other,
}

/// One thing to do.
#[derive(Clone, Debug, Serialize)]
pub struct Remedy {
    /// What sort of change it is.
    pub kind: RemedyKind,
    /// The change, in words.
    pub text: String,
    /// How much of what was held it frees.
    pub saves_bytes: Option<u64>,
    /// Whether the saving covers the failed request's shortfall or, for a leak, nearly all that piled up.
    pub enough: Option<bool>,
    /// What a step would need with it. Only `gpuleak fit` finds that out.
    pub peak_bytes: Option<u64>,
    /// Whether those figures rest on a guess at what the framework would do.
    pub estimate: bool,
    /// Whether `saves_bytes` comes from a trial on a copy of the process.
    pub tried: bool,
    /// The largest value of the setting that should fit with this remedy, as it would be typed.
    pub allows: Option<String>,
}

impl Remedy {
    /// A remedy that saves `saves_bytes`, if that is known.
    pub fn new(kind: RemedyKind, text: impl Into<String>, saves_bytes: Option<u64>) -> Self {
        Self {
            kind,
            text: text.into(),
            saves_bytes,
            enough: None,
            peak_bytes: None,
            estimate: false,
            tried: false,
            allows: None,
        }
    }

    /// A remedy that would free `bytes` if nothing else holds them. It is enough if they cover `needed_bytes`.
    pub fn estimated(kind: RemedyKind, text: impl Into<String>, bytes: u64, needed_bytes: u64) -> Self {
        Self { enough: Some(bytes >= needed_bytes), estimate: true, ..Self::new(kind, text, Some(bytes)) }
    }

    /// Like [`Self::estimated`], for a remedy that did free `bytes` in a trial.
    pub fn tried(kind: RemedyKind, text: impl Into<String>, bytes: u64, needed_bytes: u64) -> Self {
        Self { estimate: false, tried: true, ..Self::estimated(kind, text, bytes, needed_bytes) }
    }
}
