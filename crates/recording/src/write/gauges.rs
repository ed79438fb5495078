//! The levels and peaks of one kind of memory on one device.

use crate::SiteKind;
use crate::layout::{Words, account, site};
use gpuleak_linux::hint::rarely;
use std::sync::atomic::AtomicU64;

/// Has `change` work on each gauge that a site's blocks count in.
#[inline(always)]
fn each(site_words: &[AtomicU64], mut change: impl FnMut(usize)) {
    let kind = SiteKind::for_counting(site_words.at(site::KIND));
    if kind.is_in_use() {
        change(account::IN_USE);
    }
    if kind.is_array() {
        change(account::POOL);
    }
    if kind.is_cuda_block() {
        change(account::CUDA);
    }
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
