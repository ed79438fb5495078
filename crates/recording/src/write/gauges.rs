//! The levels and peaks of one kind of memory on one device.
//!
//! In a crowd, a lane keeps what it frees as slack and allocates from that first. The shared level is then too high by
//! all the slack, so it is rarely written, and no peak can be missed. Only when it passes the peak is slack called in.

use super::crowd::Company::{self, Alone, Crowd};
use super::{Writer, crowd, lock};
use crate::SiteKind;
use crate::hint::rarely;
use crate::layout::{LANES, Words, account, site};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The gauges of an account, and whether this site's blocks count in each.
#[inline(always)]
fn of_site(site_words: &[AtomicU64]) -> [(usize, bool); 3] {
    let counted_in = SiteKind::totals_of_packed(site_words.at(site::KIND));
    [(account::IN_USE, counted_in[0]), (account::POOL, counted_in[1]), (account::CUDA, counted_in[2])]
}

/// Adding nothing is cheaper than a branch.
#[inline(always)]
fn only_if(counts: bool, bytes: u64) -> u64 {
    std::hint::select_unpredictable(counts, bytes, 0)
}

#[inline]
fn slack(account: &[AtomicU64], gauge: usize, lane: usize) -> &AtomicU64 {
    &account[account::WORDS * (1 + lane) + gauge]
}

/// The level without any slack.
pub(super) fn true_level(account: &[AtomicU64], gauge: usize) -> u64 {
    (0..LANES).fold(account.at(gauge), |level, lane| level.saturating_sub(slack(account, gauge, lane).load(Relaxed)))
}

#[inline(always)]
pub(super) fn lower(company: Company, account: &[AtomicU64], site_words: &[AtomicU64], bytes: u64) {
    for (gauge, counts) in of_site(site_words) {
        match company {
            Alone => account.set(gauge, account.at(gauge).wrapping_sub(only_if(counts, bytes))),
            Crowd if counts => _ = slack(account, gauge, crowd::lane()).fetch_add(bytes, Relaxed),
            Crowd => {}
        }
    }
}

/// Returns the new peak, if this set one.
#[inline]
fn raise_alone(account: &[AtomicU64], gauge: usize, bytes: u64) -> Option<u64> {
    let level = account.at(gauge).wrapping_add(bytes);
    account.set(gauge, level);
    if rarely(level > account.at(gauge + account::PEAK)) {
        account.set(gauge + account::PEAK, level);
        return Some(level);
    }
    None
}

impl Writer {
    /// Returns the new peak of what is in use, if this set one.
    #[inline(always)]
    pub(super) fn raise_gauges(
        &self,
        company: Company,
        account: &[AtomicU64],
        site_words: &[AtomicU64],
        bytes: u64,
    ) -> Option<u64> {
        let mut peak_in_use = None;
        for (gauge, counts) in of_site(site_words) {
            let peak = match company {
                Alone => raise_alone(account, gauge, only_if(counts, bytes)),
                Crowd if counts => self.raise_in_crowd(account, gauge, bytes),
                Crowd => None,
            };
            if gauge == account::IN_USE {
                peak_in_use = peak;
            }
        }
        peak_in_use
    }

    #[inline]
    fn raise_in_crowd(&self, account: &[AtomicU64], gauge: usize, bytes: u64) -> Option<u64> {
        if slack(account, gauge, crowd::lane()).fetch_update(Relaxed, Relaxed, |it| it.checked_sub(bytes)).is_ok() {
            return None;
        }
        let level = account[gauge].fetch_add(bytes, Relaxed).wrapping_add(bytes);
        if level <= account.at(gauge + account::PEAK) {
            return None;
        }
        let level = self.call_in_slack(account, gauge);
        (account[gauge + account::PEAK].fetch_max(level, Relaxed) < level).then_some(level)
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
