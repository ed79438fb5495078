//! Looks up the holders that the walks found for a site or a finding.

use super::{NamedRecording, NamedSite};
use crate::grouped;
use gpuleak_recording::notes::{Framework, Holder, Holders, SiteHolders};
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, Layer, RecordId};
use std::cmp::Reverse;
use std::collections::HashMap;

const NAMED_PATHS: usize = 3;
const LITTLE: u64 = 50;

/// What the walks found.
#[derive(Default)]
pub struct Answers<'a> {
    sites: HashMap<RecordId, &'a SiteHolders>,
    pub walk: Option<&'a Holders>,
}

impl<'a> Answers<'a> {
    fn from(recording: &'a Recording, walk: Option<&'a Holders>) -> Self {
        // Skip results from before a site's first allocation: they are of a folded stack, whose record the site reused.
        let is_current = |answer: &&SiteHolders| {
            let position = recording.sites.binary_search_by_key(&answer.site, |site| site.id);
            position.is_ok_and(|position| recording.sites[position].first_allocation_clock <= answer.clock)
        };
        let sites = walk.iter().flat_map(|walk| &walk.sites).filter(is_current);
        Self { sites: sites.map(|answer| (answer.site, answer)).collect(), walk }
    }

    /// Each site's latest good result from the walks.
    pub fn of(recording: &'a Recording) -> Self {
        Self::from(recording, recording.notes.holders.iter().max_by_key(|walk| walk.number))
    }

    /// The holders found after an error at `clock`. gpuleak's first release did not store those separately.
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

    /// The paths that hold at least a quarter of a site's blocks, so not a variable with only a pile's latest array.
    pub fn main_holders(&self, site: RecordId) -> impl Iterator<Item = &'a Holder> + use<'a> {
        let (blocks, older_bytes) = self.at(site).map_or((0, 0), |answer| (answer.blocks(), answer.older_bytes));
        // Older memory shares one site but no origin, so only a holder of nearly all of it is a main holder.
        let is_main = move |holder: &&Holder| match older_bytes {
            0 => holder.amount.blocks >= blocks.div_ceil(4),
            all => holder.amount.bytes >= all - all / LITTLE,
        };
        self.holders(site).iter().filter(is_main)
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
    /// Groups `holders` by path, the largest first.
    pub fn all(holders: impl Iterator<Item = &'a Holder>) -> Vec<Self> {
        let mut all: Vec<_> = grouped(holders, |&holder| &holder.path).into_iter().map(Self).collect();
        all.iter_mut().for_each(|joint| joint.0.sort_by_key(|holder| Reverse(holder.amount.bytes)));
        all.sort_by_key(|joint| Reverse(joint.amount().bytes));
        all
    }

    /// The path's holding at the site where it has most bytes.
    pub fn main(&self) -> &'a Holder {
        self.0[0]
    }

    pub fn amount(&self) -> Amount {
        self.0.iter().map(|holder| holder.amount).sum()
    }

    /// When its oldest block was allocated.
    pub fn first_clock(&self) -> u64 {
        self.0.iter().map(|holder| holder.first_clock).min().unwrap_or(0)
    }

    pub fn gained_blocks(&self) -> Option<u64> {
        self.0.iter().filter_map(|holder| holder.gained_blocks).reduce(u64::saturating_add)
    }
}

pub fn paths(holders: &[Joint]) -> Vec<String> {
    // Leave out small holders, such as a buffer beside a model's weights.
    let least_bytes = holders.iter().map(|joint| joint.amount().bytes / LITTLE).max().unwrap_or(0);
    holders
        .iter()
        .filter(|joint| joint.amount().bytes >= least_bytes)
        .take(NAMED_PATHS)
        .map(|joint| joint.main().path.clone())
        .collect()
}

/// The main holders of `sites`, the largest first.
pub fn of<'a>(run: &NamedRecording<'a>, sites: &[NamedSite]) -> Vec<Joint<'a>> {
    Joint::all(sites.iter().flat_map(|named| run.holders.main_holders(named.site.id)))
}

/// The paths that hold a line's sites, which have `bytes` together. Empty unless a quarter of those bytes are at sites
/// with a holder: a loss tensor does not hold the workspace that its line allocated.
pub fn of_line(run: &NamedRecording, parts: &[(NamedSite, u64)], bytes: u64) -> Vec<String> {
    let held = parts.iter().filter(|(named, _)| run.holders.main_holders(named.site.id).next().is_some());
    let (sites, sizes): (Vec<_>, Vec<u64>) = held.copied().unzip();
    let is_fair_part = sizes.into_iter().fold(0, u64::saturating_add) >= bytes.div_ceil(4);
    if is_fair_part { paths(&of(run, &sites)) } else { Vec::new() }
}

/// The variable that a path starts from, with its function if it is a local.
pub fn variable_of(path: &str) -> &str {
    const ARROW: &str = "() -> ";
    let start = path.find(ARROW).filter(|&at| !path[..at].contains(['.', '[', ' '])).map_or(0, |at| at + ARROW.len());
    &path[..path[start..].find(['.', '[', ' ']).map_or(path.len(), |length| start + length)]
}
