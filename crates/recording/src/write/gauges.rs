//! The levels and peaks of one kind of memory on one device.

use crate::SiteKind;
use crate::layout::{Words, account, site};
use gpuleak_linux::hint::rarely;
use std::sync::atomic::AtomicU64;

/// The gauges that a site's blocks count in.
#[inline(always)]
fn of_site(site_words: &[AtomicU64]) -> impl Iterator<Item = usize> {
    let kind = SiteKind::unpack(site_words.at(site::KIND));
    let counts = kind.map_or([false; 3], |kind| [kind.is_in_use(), kind.is_array(), kind.is_cuda_block()]);
    [account::IN_USE, account::POOL, account::CUDA].into_iter().zip(counts).filter(|it| it.1).map(|it| it.0)
}

#[inline(always)]
pub(super) fn lower(account: &[AtomicU64], site_words: &[AtomicU64], bytes: u64) {
    of_site(site_words).for_each(|gauge| account.set(gauge, account.at(gauge).wrapping_sub(bytes)));
}

/// Returns the new peak of what is in use, or 0 if there is none.
#[inline(always)]
pub(super) fn raise(account: &[AtomicU64], site_words: &[AtomicU64], bytes: u64) -> u64 {
    let mut peak_in_use = 0;
    of_site(site_words).for_each(|gauge| {
        let level = account.at(gauge).wrapping_add(bytes);
        account.set(gauge, level);
        if rarely(level > account.at(gauge + account::PEAK)) {
            account.set(gauge + account::PEAK, level);
            peak_in_use = if gauge == account::IN_USE { level } else { peak_in_use };
        }
    });
    peak_in_use
}
