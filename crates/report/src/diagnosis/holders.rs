//! Which of the holder walk's answers bear on a site or a finding.

use super::{NamedRecording, NamedSite};
use crate::grouped;
use gpuleak_recording::notes::{Container, Framework, Holder, HolderKind, Holders, SiteHolders};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, Layer, RecordId};
use std::cmp::Reverse;
use std::collections::HashMap;

const NAMED_PATHS: usize = 3;

/// So many blocks are a pile. An answer from when a site had fewer says nothing of its pile.
const PILE_BLOCKS: u64 = 5;

/// What the walks found.
#[derive(Default)]
pub struct Answers<'a> {
    sites: HashMap<RecordId, &'a SiteHolders>,
    pub walk: Option<&'a Holders>,
}

impl<'a> Answers<'a> {
    fn from(recording: &'a Recording, walk: Option<&'a Holders>) -> Self {
        // An answer from before a site's first allocation is of a folded stack, whose record the site has taken over.
        let is_current = |answer: &&SiteHolders| {
            let position = recording.sites.binary_search_by_key(&answer.site, |site| site.id);
            position.is_ok_and(|position| recording.sites[position].first_allocation_clock <= answer.clock)
        };
        let sites = walk.iter().flat_map(|walk| &walk.sites).filter(is_current);
        Self { sites: sites.map(|answer| (answer.site, answer)).collect(), walk }
    }

    /// Each site's latest good answer.
    pub fn of(recording: &'a Recording) -> Self {
        Self::from(recording, recording.notes.holders.iter().max_by_key(|walk| walk.number))
    }

    /// The answers from after an error at `clock`. The first release kept no separate ones.
    pub fn after_error(recording: &'a Recording, clock: u64) -> Self {
        let at_error = recording.notes.holders_at_error.iter().max_by_key(|walk| walk.number);
        let mut answers = at_error.map_or_else(|| Self::of(recording), |walk| Self::from(recording, Some(walk)));
        answers.sites.retain(|_, answer| answer.clock >= clock);
        answers
    }

    pub fn at(&self, site: RecordId) -> Option<&'a SiteHolders> {
        self.sites.get(&site).copied()
    }

    pub fn holders(&self, site: RecordId) -> &'a [Holder] {
        self.at(site).map_or(&[], |answer| &answer.holders)
    }

    /// The paths that hold a fair part of a site. One variable with its latest array is not what holds a pile.
    pub fn main_holders(&self, site: RecordId) -> impl Iterator<Item = &'a Holder> + use<'a> {
        let blocks = self.at(site).map_or(0, SiteHolders::blocks);
        self.holders(site).iter().filter(move |holder| holder.amount.blocks >= blocks.div_ceil(4))
    }

    pub fn framework(&self, layer: Layer) -> Option<&'a Framework> {
        self.walk?.frameworks.iter().find(|framework| framework.layer == layer)
    }

    /// The most that a layer's pool may take of a device.
    pub fn cap_bytes(&self, layer: Layer, device: Option<u8>) -> Option<u64> {
        self.framework(layer)?.caps.iter().find(|&&(capped, _)| Some(capped) == device).map(|&(_, bytes)| bytes)
    }
}

/// One path's holdings at any number of sites.
#[derive(Clone)]
pub struct Joint<'a>(pub Vec<&'a Holder>);

impl<'a> Joint<'a> {
    /// By path, the largest first.
    pub fn all(holders: impl Iterator<Item = &'a Holder>) -> Vec<Self> {
        let mut all: Vec<_> = grouped(holders, |&holder| &holder.path).into_iter().map(Self).collect();
        all.iter_mut().for_each(|joint| joint.0.sort_by_key(|holder| Reverse(holder.amount.bytes)));
        all.sort_by_key(|joint| Reverse(joint.amount().bytes));
        all
    }

    /// The largest part.
    pub fn main(&self) -> &'a Holder {
        self.0[0]
    }

    pub fn amount(&self) -> Amount {
        self.0.iter().map(|holder| holder.amount).sum()
    }

    pub fn sum(&self, part: impl Fn(&Holder) -> u64) -> u64 {
        self.0.iter().map(|holder| part(holder)).fold(0, u64::saturating_add)
    }

    pub fn gained_blocks(&self) -> Option<u64> {
        self.0.iter().filter_map(|holder| holder.gained_blocks).reduce(u64::saturating_add)
    }
}

pub fn paths(holders: &[Joint]) -> Vec<String> {
    holders.iter().take(NAMED_PATHS).map(|joint| joint.main().path.clone()).collect()
}

/// The main holders of `sites`, the largest first.
pub(super) fn of<'a>(run: &NamedRecording<'a>, sites: &[NamedSite]) -> Vec<Joint<'a>> {
    Joint::all(sites.iter().flat_map(|named| run.holders.main_holders(named.site.id)))
}

/// The paths that hold a line's sites, which have `bytes` together. None is named unless a fair part of that has a
/// holder: a loss does not hold the workspace that its line took.
pub(super) fn of_line(run: &NamedRecording, parts: &[(NamedSite, u64)], bytes: u64) -> Vec<String> {
    let held = parts.iter().filter(|(named, _)| run.holders.main_holders(named.site.id).next().is_some());
    let (sites, sizes): (Vec<_>, Vec<u64>) = held.copied().unzip();
    let is_fair_part = sizes.into_iter().fold(0, u64::saturating_add) >= bytes.div_ceil(4);
    if is_fair_part { paths(&of(run, &sites)) } else { Vec::new() }
}

/// What held a pile while it grew.
#[derive(Default)]
pub struct PileHolders<'a> {
    /// Those that have a fair part of what grew, the largest first.
    pub main: Vec<Joint<'a>>,
    /// Those that had stopped growing beside them, such as a full cache.
    pub steady: Vec<Joint<'a>>,
    /// The holder of a growing autograd graph, whose saved tensors could not be asked for.
    pub graph: Option<&'a str>,
    /// A thorough walk found no Python variable for most of it.
    pub is_unheld: bool,
}

impl<'a> PileHolders<'a> {
    /// `blocks` is how many the sites have in the end.
    pub(super) fn of(run: &NamedRecording<'a>, sites: &[NamedSite], blocks: u64) -> Self {
        let answers: Vec<_> = sites.iter().filter_map(|named| run.holders.at(named.site.id)).collect();
        let seen_blocks = answers.iter().map(|answer| answer.blocks()).fold(0, u64::saturating_add);
        let is_telling = seen_blocks >= PILE_BLOCKS.min(blocks.div_ceil(2));
        let all = Joint::all(answers.iter().filter(|_| is_telling).flat_map(|answer| &answer.holders));
        let gained = all.iter().filter_map(Joint::gained_blocks).fold(0, u64::saturating_add);
        let is_steady = |it: &Joint| {
            it.amount().blocks >= PILE_BLOCKS
                && gained >= PILE_BLOCKS
                && it.gained_blocks().is_some_and(|own| own < gained / 8)
        };
        let (steady, mut main): (Vec<_>, Vec<_>) = all.into_iter().partition(is_steady);
        let growing_blocks = seen_blocks.saturating_sub(steady.iter().map(|it| it.amount()).sum::<Amount>().blocks);
        main.retain(|it| it.amount().blocks >= growing_blocks.div_ceil(4));
        let is_pytorch = sites.iter().all(|named| named.site.kind.layer == Layer::PyTorch);
        let graph = run.holders.walk.and_then(|walk| walk.graphs.first()).filter(|_| is_pytorch && main.is_empty());
        let is_searched = is_telling && answers.iter().all(|answer| answer.is_thorough);
        let is_unheld = main.is_empty() && graph.is_none() && is_searched;
        Self { main, steady, graph: graph.map(|(path, _)| path.as_str()), is_unheld }
    }

    pub fn paths(&self) -> Vec<String> {
        self.graph.map_or_else(|| paths(&self.main), |path| vec![path.into()])
    }

    pub fn kind(&self) -> HolderKind {
        self.main
            .first()
            .map_or(if self.graph.is_some() { HolderKind::Graph } else { HolderKind::Variable }, |it| it.main().kind)
    }

    pub fn container(&self) -> Container {
        self.main.first().map(|joint| joint.main().container).unwrap_or_default()
    }

    /// The share of the main holders' bytes that `part` counts.
    pub fn share(&self, part: impl Fn(&Holder) -> u64) -> f64 {
        let sum = |part: &dyn Fn(&Holder) -> u64| self.main.iter().map(|joint| joint.sum(part) as f64).sum::<f64>();
        (sum(&part) / sum(&|holder| holder.amount.bytes).max(1.0)).min(1.0)
    }

    /// What the main holders will have when their containers are full, if all have a bound.
    pub fn full_bytes(&self) -> Option<u64> {
        let full = |holder: &&Holder| {
            let bound = holder.bound?;
            Some(holder.amount.bytes as f64 / bound.entries.max(1) as f64 * bound.most_entries as f64)
        };
        let sum: Option<f64> = self.main.iter().flat_map(|joint| &joint.0).map(full).sum();
        sum.filter(|_| !self.main.is_empty()).map(|bytes| bytes as u64)
    }
}
