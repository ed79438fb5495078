//! Making sites, their accounts and their shares, and looking them up.

use super::{Need, Writer, crowd, gauges, lock};
use crate::layout::{LANES, RecordId, Words, account, kind, site};
use crate::{Amount, Layer, Memory, SiteKind, SiteOrigin};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};

/// What the writer keeps about sites outside the file.
#[derive(Default)]
pub(super) struct Sites {
    /// Each site with its own record, and with each of its shares.
    counters: Mutex<Vec<(RecordId, RecordId)>>,
    accounts: Mutex<HashMap<SiteKind, RecordId>>,
}

pub(super) fn set_origin(words: &[AtomicU64], origin: SiteOrigin) {
    words.set(site::PYTHON_STACKS, RecordId::pack(origin.python, origin.carried));
    words.set(site::NATIVE_STACK_AND_CALL, RecordId::pack(origin.native, origin.call));
}

impl Writer {
    /// Adds a site. One without any origin stands for all that found no room, and may use the reserve.
    pub fn add_site(&self, kind: SiteKind, origin: SiteOrigin) -> RecordId {
        let account = self.account_of(kind);
        if !account.is_some() {
            return RecordId::NONE;
        }
        let need = if origin == SiteOrigin::default() { Need::Essential } else { Need::Ordinary };
        let id = self.append(kind::SITE, site::WORDS, need, |words| {
            words.set(site::KIND, kind.pack());
            words.set(site::ACCOUNT, account.0.into());
            set_origin(words, origin);
        });
        if id.is_some() {
            lock(&self.sites.counters).push((id, id));
        }
        id
    }

    fn account_of(&self, kind: SiteKind) -> RecordId {
        let key = SiteKind::new(Layer::Cuda, kind.memory, kind.device);
        *lock(&self.sites.accounts).entry(key).or_insert_with(|| {
            self.append(kind::ACCOUNT, account::WORDS_WITH_SLACK, Need::Essential, |words| {
                words.set(account::KIND, key.pack())
            })
        })
    }

    /// What a site's blocks are.
    #[inline]
    pub fn site_kind(&self, id: RecordId) -> Option<SiteKind> {
        SiteKind::unpack(self.record(id, site::WORDS).at(site::KIND))
    }

    /// Whether a site has Python frames, its own or carried.
    pub fn is_python_site(&self, id: RecordId) -> bool {
        self.record(id, site::WORDS).at(site::PYTHON_STACKS) != 0
    }

    /// Has each lane count on its own from now on. The caller holds the site's lock.
    #[cold]
    pub(super) fn split(&self, id: RecordId) {
        let words = self.record(id, site::WORDS);
        if let (account, RecordId::NONE) = RecordId::unpack(words.at(site::ACCOUNT)) {
            let list = self.append(kind::SHARE_LIST, 1 + LANES, Need::Ordinary, |_| {});
            words.set(site::ACCOUNT, RecordId::pack(account, list));
        }
    }

    /// Where the calling thread counts a site's blocks.
    #[inline]
    pub(super) fn counter_of(&self, id: RecordId) -> RecordId {
        let (account, list) = RecordId::unpack(self.record(id, site::WORDS)[site::ACCOUNT].load(Acquire));
        if !list.is_some() {
            return id;
        }
        let slot = &self.record(list, 1 + LANES)[1 + crowd::lane()];
        if slot.load(Acquire) == 0 {
            std::slice::from_ref(slot).set(0, self.add_share(id, account).0.into());
        }
        RecordId(slot.load(Acquire) as u32)
    }

    /// Without room for a share, the site itself stands in.
    #[cold]
    fn add_share(&self, id: RecordId, account: RecordId) -> RecordId {
        let share = self.append(kind::SHARE, site::WORDS, Need::Ordinary, |words| {
            words.set(site::KIND, self.record(id, site::WORDS).at(site::KIND));
            words.set(site::ACCOUNT, RecordId::pack(account, id));
        });
        if !share.is_some() {
            return id;
        }
        lock(&self.sites.counters).push((id, share));
        share
    }

    /// The device memory that is live through CUDA calls on `device`.
    pub fn cuda_bytes(&self, device: u8) -> u64 {
        let account =
            lock(&self.sites.accounts).get(&SiteKind::new(Layer::Cuda, Memory::Device, Some(device))).copied();
        let account = account.filter(|id| id.is_some()).map(|id| self.record(id, account::WORDS_WITH_SLACK));
        account.map_or(0, |account| gauges::true_level(account, account::CUDA))
    }

    /// Every site that holds memory now.
    pub fn holdings(&self) -> Vec<(RecordId, Amount)> {
        let held = |&(site, counter): &(RecordId, RecordId)| {
            Some((site, super::counters::amount_at(self.record(counter, site::WORDS), site::LIVE)))
                .filter(|it| it.1.blocks > 0)
        };
        let mut held: Vec<_> = lock(&self.sites.counters).iter().filter_map(held).collect();
        held.sort_by_key(|&(site, _)| site);
        held.chunk_by(|a, b| a.0 == b.0).map(|shares| (shares[0].0, shares.iter().map(|it| it.1).sum())).collect()
    }
}
