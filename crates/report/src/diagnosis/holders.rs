//! Which of the holder walk's answers bear on a site or a finding.

use super::{Case, Suspect, grouped};
use gpuleak_recording::notes::{Holder, Holders, SiteHolders};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, Layer, RecordId};
use std::collections::HashMap;

const NAMED_PATHS: usize = 3;

/// The latest answers.
#[derive(Default)]
pub struct Answers<'a> {
    sites: HashMap<RecordId, &'a SiteHolders>,
    graphs: &'a [(String, u64)],
}

impl<'a> Answers<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        // An answer from before a site's first allocation is of a folded stack, whose record the site has taken over.
        let is_current = |answer: &&SiteHolders| {
            let position = recording.sites.binary_search_by_key(&answer.site, |site| site.id);
            position.is_ok_and(|position| recording.sites[position].first_allocation_clock <= answer.clock)
        };
        recording.notes.holders.iter().max_by_key(|walk| walk.number).map_or_else(
            Self::default,
            |Holders { sites, graphs, .. }| Self {
                sites: sites.iter().filter(is_current).map(|answer| (answer.site, answer)).collect(),
                graphs,
            },
        )
    }

    pub fn at(&self, site: RecordId) -> Option<&'a SiteHolders> {
        self.sites.get(&site).copied()
    }

    /// The paths that hold a fair part of a site. One variable with its latest array is not what holds a pile.
    fn main_holders(&self, site: RecordId) -> impl Iterator<Item = &'a Holder> + use<'a> {
        self.at(site).into_iter().flat_map(|answer| {
            let reached: Amount = answer.holders.iter().map(|holder| holder.amount).sum();
            let blocks = reached.blocks.saturating_add(answer.unreached_blocks);
            answer.holders.iter().filter(move |holder| holder.amount.blocks >= blocks.div_ceil(4))
        })
    }
}

/// Holders that a programmer does not think of.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keeper {
    #[default]
    Variable,
    Graph,
    Cycle,
    OldTraceback,
    LastTraceback,
    CellOutput,
}

impl Keeper {
    /// Going by the walk's wording.
    pub fn of_path(path: &str) -> Self {
        match path {
            _ if path.starts_with("a reference cycle") => Self::Cycle,
            _ if path.starts_with("sys.last_value") => Self::LastTraceback,
            _ if path.starts_with("Out[") => Self::CellOutput,
            _ => Self::Variable,
        }
    }

    fn of(holder: &Holder) -> Self {
        match Self::of_path(&holder.path) {
            Self::Variable if holder.is_dead => Self::OldTraceback,
            other => other,
        }
    }

    pub fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::Variable => return None,
            Self::Graph => "These tensors keep their autograd graph. Store .item() or .detach() instead.",
            Self::Cycle => "These wait for Python's garbage collector. Break the cycle, or call gc.collect().",
            Self::OldTraceback => {
                "An earlier exception's traceback keeps these alive. Keep str(error) instead, and retry after the except block, not inside it."
            }
            Self::LastTraceback => {
                "The last traceback keeps these alive. Replace it by running a cell with 1/0, then call gc.collect()."
            }
            Self::CellOutput => {
                "The notebook keeps each cell's result. Release Out[N] with %xdel _N, and end a cell with ; to keep none."
            }
        })
    }
}

/// What holds some sites.
#[derive(Default)]
pub struct Holding {
    pub paths: Vec<String>,
    pub keeper: Keeper,
}

/// The main holders of `sites`, the largest first.
pub(super) fn of(case: &Case, sites: &[Suspect]) -> Holding {
    let holders = sites.iter().flat_map(|suspect| case.holders.main_holders(suspect.site.id));
    let mut by_path = grouped(holders, |holder| &holder.path);
    by_path.sort_by_key(|alike| std::cmp::Reverse(alike.iter().map(|holder| holder.amount).sum::<Amount>().bytes));
    Holding {
        paths: by_path.iter().take(NAMED_PATHS).map(|alike| alike[0].path.clone()).collect(),
        keeper: by_path.first().map(|alike| Keeper::of(alike[0])).unwrap_or_default(),
    }
}

/// The same for a leak. No Python object refers to the tensors that an autograd graph has saved, so a pile of those is
/// put down to the holder of a graph that has been growing.
pub(super) fn of_pile(case: &Case, sites: &[Suspect]) -> Holding {
    let mut holding = of(case, sites);
    let is_unreached = |suspect: &Suspect| {
        let reached_blocks = case.holders.main_holders(suspect.site.id).map(|it| it.amount).sum::<Amount>().blocks;
        let unreached_blocks = case.holders.at(suspect.site.id).map_or(u64::MAX, |answer| answer.unreached_blocks);
        suspect.site.kind.layer == Layer::PyTorch && unreached_blocks >= reached_blocks
    };
    if let Some((path, _)) = case.holders.graphs.first().filter(|_| sites.iter().any(is_unreached)) {
        holding.keeper = Keeper::Graph;
        holding.paths.retain(|other| other != path);
        holding.paths.insert(0, path.clone());
    }
    holding
}
