//! The levels and peaks of one kind of memory on one device.
//!
//! In a crowd, a lane keeps what it frees as slack and allocates from that first. The shared level is then too high by
//! all the slack, so it is rarely written, and no peak can be missed. Only when it passes the peak is slack called in.

use super::{Writer, crowd, lock};
use crate::SiteKind;
use crate::layout::{LANES, Words, account, site};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The gauges of its account that a site's blocks count in.
#[inline]
pub(super) fn of_site(site_words: &[AtomicU64]) -> impl Iterator<Item = usize> {
    let counts = SiteKind::unpack(site_words.at(site::KIND))
        .map_or([false; 3], |kind| [kind.is_in_use(), kind.is_array(), kind.is_cuda_block()]);
    [account::IN_USE, account::POOL, account::CUDA]
        .into_iter()
        .zip(counts)
        .filter_map(|(gauge, on)| on.then_some(gauge))
}

#[inline]
fn slack(account: &[AtomicU64], gauge: usize, lane: usize) -> &AtomicU64 {
    &account[account::WORDS * (1 + lane) + gauge]
}

/// The level without any slack.
pub(super) fn true_level(account: &[AtomicU64], gauge: usize) -> u64 {
    (0..LANES).fold(account.at(gauge), |level, lane| level.saturating_sub(slack(account, gauge, lane).load(Relaxed)))
}

impl Writer {
    /// Returns the new peak, if this set one.
    #[inline]
    pub(super) fn raise(&self, account: &[AtomicU64], gauge: usize, bytes: u64) -> Option<u64> {
        let from_slack =
            || slack(account, gauge, crowd::lane()).fetch_update(Relaxed, Relaxed, |it| it.checked_sub(bytes));
        if self.crowd.has_formed() && from_slack().is_ok() {
            return None;
        }
        let level = account[gauge].fetch_add(bytes, Relaxed).wrapping_add(bytes);
        if level <= account.at(gauge + account::PEAK) {
            return None;
        }
        let level = if self.crowd.has_formed() { self.call_in_slack(account, gauge) } else { level };
        (account[gauge + account::PEAK].fetch_max(level, Relaxed) < level).then_some(level)
    }

    #[inline]
    pub(super) fn lower(&self, account: &[AtomicU64], gauge: usize, bytes: u64) {
        if self.crowd.has_formed() {
            slack(account, gauge, crowd::lane()).fetch_add(bytes, Relaxed);
        } else {
            account[gauge].fetch_sub(bytes, Relaxed);
        }
    }

    /// Returns the true level.
    #[cold]
    fn call_in_slack(&self, account: &[AtomicU64], gauge: usize) -> u64 {
        let _one_at_a_time = lock(&self.calling_in);
        let level = account.at(gauge);
        let lanes = (0..LANES).map(|lane| slack(account, gauge, lane));
        let called_in = lanes.filter(|slack| slack.load(Relaxed) > 0).map(|slack| slack.swap(0, Relaxed)).sum();
        account[gauge].fetch_sub(called_in, Relaxed);
        level.saturating_sub(called_in)
    }
}
