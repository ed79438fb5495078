//! A site whose threads each count in a share of their own. Its totals are exact. What it held at some moment is not,
//! since the shares reach their extremes at different times, the more so when threads free each other's blocks.

use super::Recording;
use super::site::{Series, Site};
use crate::{Amount, Range};

/// What cannot be added up over a site's counters.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub series: Series,
    after_last_allocation: Amount,
    last_allocation_clock: u64,
    had_freed: bool,
}

impl Share {
    pub fn of(counter: &Site) -> Self {
        Self {
            series: counter.series,
            after_last_allocation: counter.after_last_allocation,
            last_allocation_clock: counter.last_allocation_clock,
            had_freed: counter.allocated.blocks > counter.after_last_allocation.blocks,
        }
    }
}

impl Recording {
    /// For each bucket, how far the floor of a site's [`history`](Self::history) may lie below the least that it truly
    /// held. Empty where the history is exact.
    pub fn floor_doubt_bytes(&self, site: &Site) -> Vec<u64> {
        // When one share is at its floor, the others may all be at their ceilings.
        let (mut doubts, mut widest) = (Vec::new(), Vec::new());
        for share in &site.shares {
            let history = self.replay(share.series);
            doubts.resize(history.len(), 0u64);
            widest.resize(history.len(), 0u64);
            for ((doubt, widest), range) in doubts.iter_mut().zip(&mut widest).zip(history) {
                let width = range.greatest.saturating_sub(range.least);
                *doubt = doubt.saturating_add(width.min(*widest));
                *widest = width.max(*widest);
            }
        }
        doubts
    }

    /// Takes from each site's `after_last_allocation` what a share lost between its own last allocation and the site's.
    pub(super) fn align_last_allocations(&mut self) {
        for index in 0..self.sites.len() {
            let site = &self.sites[index];
            let Some(latest) = (0..site.shares.len()).max_by_key(|&it| site.shares[it].last_allocation_clock) else {
                continue;
            };
            // In a crowd an allocation may be a step ahead of the clock, and so of the frees that follow it.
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
        // In doubt it held less: what is not known must not look like growth.
        let bytes = then.bytes.saturating_sub(if share.had_freed { before.least } else { greatest });
        let blocks = (u128::from(then.blocks) * u128::from(bytes)).checked_div(then.bytes.into()).unwrap_or(0);
        Amount { bytes, blocks: blocks as u64 }
    }
}
