//! Reads what only release 0.1.0 wrote: holders without a kind, and sites that are split into *shares*, one for each of
//! the threads that collided there.
//!
//! A split site's totals are exact. What it held at some moment is not, since its shares reach their extremes at different
//! times, the more so when threads free each other's blocks.

use super::site::{Share, Site};
use super::{Recording, limits};
use crate::notes::{HolderKind, Holders};
use crate::{Amount, Range};

/// Gives each holder the kind that its wording shows. One that has no kind is read as a variable.
pub(super) fn add_kinds(walk: &mut Holders) {
    let holders = walk.sites.iter_mut().flat_map(|site| &mut site.holders);
    for holder in holders.filter(|it| it.kind == HolderKind::Variable) {
        holder.kind = match &holder.path {
            path if path.starts_with("a reference cycle") => HolderKind::Cycle,
            path if path.starts_with("sys.last_value") => HolderKind::LastTraceback,
            path if path.starts_with("Out[") => HolderKind::CellOutput,
            _ if holder.is_dead => HolderKind::OldTraceback,
            _ => HolderKind::Variable,
        };
    }
}

impl Site {
    fn as_share(&self) -> Share {
        Share {
            series: self.series,
            after_last_allocation: self.after_last_allocation,
            last_allocation_clock: self.last_allocation_clock,
            had_freed: self.allocated.blocks > self.after_last_allocation.blocks,
        }
    }

    /// Adds a share. The site itself had allocated before it was split, so its first allocation stands.
    pub(super) fn absorb(&mut self, share: Self) {
        if self.shares.is_empty() {
            self.shares.push(self.as_share());
        }
        limits::push(&mut self.shares, share.as_share(), limits::SHARES_OF_A_SITE);
        self.live = self.live + share.live;
        self.asleep_bytes = self.asleep_bytes.saturating_add(share.asleep_bytes);
        self.never_freed = self.never_freed + share.never_freed;
        self.torn_down = self.torn_down + share.torn_down;
        self.allocated = self.allocated + share.allocated;
        self.after_last_allocation = self.after_last_allocation + share.after_last_allocation;
        self.bytes_at_peak = self.bytes_at_peak.saturating_add(share.bytes_at_peak);
        self.last_allocation_clock = self.last_allocation_clock.max(share.last_allocation_clock);
        self.last_allocation_launches = self.last_allocation_launches.max(share.last_allocation_launches);
        self.most_blocks_clock = self.most_blocks_clock.max(share.most_blocks_clock);
        self.teardowns.extend(share.teardowns);
    }
}

impl Recording {
    /// The history of several shares. Each floor is the highest that it can have been, with one share at its own floor and
    /// the others at their ceilings. Lower ones would seem to rise as the buckets get finer.
    pub(super) fn history_of_shares(&self, shares: &[Share]) -> Vec<Range> {
        let add = |sum: Range, share: Range| Range {
            least: sum.least.saturating_add(share.greatest).min(sum.greatest.saturating_add(share.least)),
            greatest: sum.greatest.saturating_add(share.greatest),
        };
        let histories = shares.iter().map(|share| self.replay(share.series));
        histories
            .reduce(|sums, share| sums.into_iter().zip(share).map(|(a, b)| add(a, b)).collect())
            .unwrap_or_default()
    }

    /// Takes from each site's `after_last_allocation` what a share lost between its own last allocation and the site's.
    pub(super) fn align_last_allocations(&mut self) {
        for index in 0..self.sites.len() {
            let site = &self.sites[index];
            let Some(latest) = (0..site.shares.len()).max_by_key(|&it| site.shares[it].last_allocation_clock) else {
                continue;
            };
            // The site's last allocation may be a step ahead of the clock, and so of the frees that follow it.
            let bucket = self.grid.buckets().take_while(|it| it.end < site.last_allocation_clock).count();
            let earlier = site.shares.iter().enumerate().filter(|&(position, _)| position != latest);
            let held = site.after_last_allocation.less(earlier.map(|(_, share)| self.lost_by(share, bucket)).sum());
            self.sites[index].after_last_allocation = if held.bytes < site.live.bytes { site.live } else { held };
        }
    }

    /// What a share gave up between its last allocation and `bucket`, where a final release may follow.
    fn lost_by(&self, share: &Share, bucket: usize) -> Amount {
        let (history, then) = (self.replay(share.series), share.after_last_allocation);
        let range_in = |bucket: usize| history.get(bucket).copied().unwrap_or_default();
        let [before, Range { greatest, .. }] = [bucket.saturating_sub(1), bucket].map(range_in);
        // When in doubt, assume that the share held less: what is not known must not look like growth.
        let bytes = then.bytes.saturating_sub(if share.had_freed { before.least } else { greatest });
        let blocks = (u128::from(then.blocks) * u128::from(bytes)).checked_div(then.bytes.into()).unwrap_or(0);
        Amount { bytes, blocks: blocks as u64 }
    }
}
