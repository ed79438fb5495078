//! The levels and peaks of one kind of memory on one device.

use crate::SiteKind;
use crate::layout::{Words, account, site};
use gpuleak_linux::hint::rarely;
use std::sync::atomic::AtomicU64;

/// Has `change` work on each gauge that a site's blocks count in.
#[inline(always)]
fn each(site_words: &[AtomicU64], mut change: impl FnMut(usize)) {
    let word = site_words.at(site::KIND);
    if rarely(!SiteKind::is_pooled_array(word)) {
        for gauge in gauges_of(word) {
            gauge.map(&mut change);
        }
        return;
    }
    change(account::IN_USE);
    change(account::POOL);
}

#[inline(never)]
fn gauges_of(kind: u64) -> [Option<usize>; 3] {
    let gauge = |counts: fn(SiteKind) -> bool, gauge| SiteKind::unpack(kind).is_some_and(counts).then_some(gauge);
    [
        gauge(SiteKind::is_in_use, account::IN_USE),
        gauge(SiteKind::is_array, account::POOL),
        gauge(SiteKind::is_cuda_block, account::CUDA),
    ]
}

#[inline(always)]
pub(super) fn lower(account: &[AtomicU64], site_words: &[AtomicU64], bytes: u64) {
    each(site_words, |gauge| account.set(gauge, account.at(gauge).wrapping_sub(bytes)));
}

/// Returns the new peak of what is in use, or 0 if there is none.
#[inline(always)]
pub(super) fn raise(account: &[AtomicU64], site_words: &[AtomicU64], bytes: u64) -> u64 {
    let mut peak_in_use = 0;
    each(site_words, |gauge| {
        let level = account.at(gauge).wrapping_add(bytes);
        account.set(gauge, level);
        if rarely(level > account.at(gauge + account::PEAK)) {
            account.set(gauge + account::PEAK, level);
            peak_in_use = if gauge == account::IN_USE { level } else { peak_in_use };
        }
    });
    peak_in_use
}
