//! Which of the holder walk's answers bear on a site or a finding.

use super::{NamedRecording, NamedSite};
use crate::grouped;
use gpuleak_recording::notes::{Holder, HolderKind, Holders, SiteHolders};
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

/// What to do about a holder that a programmer does not think of.
pub fn advice(kind: HolderKind) -> Option<&'static str> {
    Some(match kind {
        HolderKind::Variable => return None,
        HolderKind::Graph => "These tensors keep their autograd graph. Store .item() or .detach() instead.",
        HolderKind::Cycle => "These wait for Python's garbage collector. Break the cycle, or call gc.collect().",
        HolderKind::OldTraceback => {
            "An earlier exception's traceback keeps these alive. Keep str(error) instead, and retry after the except block, not inside it."
        }
        HolderKind::LastTraceback => {
            "The last traceback keeps these alive. Replace it by running a cell with 1/0, then call gc.collect()."
        }
        HolderKind::CellOutput => {
            "The notebook keeps each cell's result. Release Out[N] with %xdel _N, and end a cell with ; to keep none."
        }
    })
}

/// What holds some sites.
#[derive(Default)]
pub struct MainHolders {
    pub paths: Vec<String>,
    pub kind: HolderKind,
}

/// The main holders of `sites`, the largest first.
pub(super) fn of(run: &NamedRecording, sites: &[NamedSite]) -> MainHolders {
    let holders = sites.iter().flat_map(|named| run.holders.main_holders(named.site.id));
    let mut by_path = grouped(holders, |holder| &holder.path);
    by_path.sort_by_key(|alike| std::cmp::Reverse(alike.iter().map(|holder| holder.amount).sum::<Amount>().bytes));
    MainHolders {
        paths: by_path.iter().take(NAMED_PATHS).map(|alike| alike[0].path.clone()).collect(),
        kind: by_path.first().map(|alike| alike[0].kind).unwrap_or_default(),
    }
}

/// The same for a leak. No Python object refers to the tensors that an autograd graph has saved, so a pile of those is
/// put down to the holder of a graph that has been growing.
pub(super) fn of_pile(run: &NamedRecording, sites: &[NamedSite]) -> MainHolders {
    let mut holding = of(run, sites);
    let is_unreached = |named: &NamedSite| {
        let reached_blocks = run.holders.main_holders(named.site.id).map(|it| it.amount).sum::<Amount>().blocks;
        let unreached_blocks = run.holders.at(named.site.id).map_or(u64::MAX, |answer| answer.unreached_blocks);
        named.site.kind.layer == Layer::PyTorch && unreached_blocks >= reached_blocks
    };
    if let Some((path, _)) = run.holders.graphs.first().filter(|_| sites.iter().any(is_unreached)) {
        holding.kind = HolderKind::Graph;
        holding.paths.retain(|other| other != path);
        holding.paths.insert(0, path.clone());
    }
    holding
}
