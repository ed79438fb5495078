//! What the walk through Python's objects found.

use super::BlockUse;
use crate::{Amount, Layer, RecordId, Shape};
use serde::{Deserialize, Serialize};

/// The latest holders of each site that any walk has found arrays of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    /// Counts the walks.
    pub number: u64,
    /// The holders of each site.
    pub sites: Vec<SiteHolders>,
    /// Where saved tensors cannot be asked for: the holders of autograd graphs that have grown since an earlier walk, with
    /// the number of nodes, the largest first.
    pub graphs: Vec<(String, u64)>,
    /// What the frameworks say of themselves.
    pub frameworks: Vec<Framework>,
    /// Whether the program has an optimizer.
    pub has_optimizer: bool,
    /// The models' weights that take gradients but are in no optimizer, where other weights of the models are in one.
    pub unoptimized_bytes: u64,
    /// Whether any model is in training mode. None if no model was found.
    pub is_training: Option<bool>,
    /// Whether all its models from Transformers can use SDPA. None if no such model was found.
    pub supports_sdpa: Option<bool>,
    /// Whether the program has turned Python's garbage collector off.
    pub is_collector_off: bool,
}

/// A loaded framework.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Framework {
    /// Which one.
    pub layer: Layer,
    /// Its `__version__`.
    pub version: Option<String>,
    /// Devices, and the most that its pool may take of each.
    pub caps: Vec<(u8, u64)>,
}

/// What held one site's arrays at one walk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteHolders {
    /// The site.
    pub site: RecordId,
    /// When, in allocations.
    pub clock: u64,
    /// How many of its blocks no Python object was found for.
    pub unreached_blocks: u64,
    /// For a site from before attaching, all that it held.
    #[serde(skip_serializing_if = "is_default")]
    pub older_bytes: u64,
    /// Whether the walk searched everywhere, so that no Python variable holds the unreached blocks.
    pub is_thorough: bool,
    /// The largest first.
    pub holders: Vec<Holder>,
    /// A function's variable that held most of the site at an earlier walk and no longer does, with its blocks then.
    #[serde(skip_serializing_if = "is_default")]
    pub former_local: Option<(String, u64)>,
}

impl SiteHolders {
    /// What the holders have together.
    pub fn reached(&self) -> Amount {
        self.holders.iter().map(|holder| holder.amount).sum()
    }

    /// How many blocks the site had.
    pub fn blocks(&self) -> u64 {
        self.reached().blocks.saturating_add(self.unreached_blocks)
    }
}

/// What a path starts from or leads through, where that is no ordinary variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HolderKind {
    /// An autograd graph, which saved the tensors for a backward pass.
    Graph,
    /// Garbage that waits for Python's collector.
    Cycle,
    /// The traceback of an earlier exception.
    OldTraceback,
    /// `sys.last_value`, in a notebook.
    LastTraceback,
    /// A notebook's `Out[N]`.
    CellOutput,
    /// A variable of the program's, or a kind from a later release.
    #[default]
    #[serde(other)]
    Variable,
}

/// A library's object that a path leads through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Container {
    /// A model, to its parameters, their gradients or its buffers.
    Model,
    /// An optimizer.
    Optimizer,
    /// A module's table of hooks.
    Hooks,
    /// A metric of torchmetrics.
    Metric,
    /// A function that JAX has compiled, or JAX's own modules.
    JitCache,
    /// None of these.
    #[default]
    #[serde(other)]
    Plain,
}

/// How full a container with a limit is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// Its entries now.
    pub entries: u64,
    /// The most that it takes.
    pub most_entries: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A path from a Python variable to arrays.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holder {
    /// Such as `trainer.samples[*]`.
    pub path: String,
    /// The start of the path, up to the object that all its arrays are reached through, such as `trainer.samples`.
    /// Empty if that is the path without a final `[*]`.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: String,
    /// The installed package that the owner belongs to, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub package: Option<String>,
    /// How many threads have such a path in a running function.
    #[serde(skip_serializing_if = "is_default")]
    pub threads: u64,
    /// What it holds.
    pub amount: Amount,
    /// What kind of path it is.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: HolderKind,
    /// The innermost library object that the path leads through.
    #[serde(skip_serializing_if = "is_default")]
    pub container: Container,
    /// Whether it leads through an old traceback, or is a cycle that waits for the collector.
    #[serde(skip_serializing_if = "is_default")]
    pub is_dead: bool,
    /// Whether anything else refers to an object on the path, or to one of the blocks.
    #[serde(skip_serializing_if = "is_default")]
    pub is_shared: bool,
    /// The limit of the outermost container on the path, if that has one.
    #[serde(skip_serializing_if = "is_default")]
    pub bound: Option<Bound>,
    /// How many separate models it leads through.
    #[serde(skip_serializing_if = "is_default")]
    pub models: u64,
    /// How many more blocks it has than at the last walk that found the site smaller.
    #[serde(skip_serializing_if = "is_default")]
    pub gained_blocks: Option<u64>,
    /// The bytes of its blocks that lie outside the views that keep them alive.
    #[serde(skip_serializing_if = "is_default")]
    pub hidden_bytes: u64,
    /// The bytes of its blocks whose elements take one or two bytes.
    #[serde(skip_serializing_if = "is_default")]
    pub narrow_bytes: u64,
    /// When its oldest block was allocated.
    pub first_clock: u64,
    /// When any of its blocks was last used. None if none was ever seen in use.
    pub last_use_clock: Option<u64>,
    /// The bytes of its blocks whose last use was as the source of a copy.
    #[serde(skip_serializing_if = "is_default")]
    pub copied_bytes: u64,
    /// An even sample of its blocks, oldest first. Only set if two of the site's holders have several blocks.
    #[serde(skip_serializing_if = "is_default")]
    pub blocks: Vec<BlockUse>,
    /// Its largest array, with that block's size. Only for memory from before attaching, whose one site has all shapes.
    #[serde(skip_serializing_if = "is_default")]
    pub largest: Option<(u64, Shape)>,
}

impl Holder {
    /// What the program would release to be rid of its arrays.
    pub fn owner(&self) -> &str {
        if self.owner.is_empty() { self.path.trim_end_matches("[*]") } else { &self.owner }
    }
}

/// The function's name, if `owner` is a local variable with no attribute after it.
pub fn function_of_local(owner: &str) -> Option<&str> {
    owner.split_once("() -> ").filter(|(_, name)| !name.contains(['.', ' '])).map(|(function, _)| function)
}
