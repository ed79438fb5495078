//! Making sites and their accounts, and looking them up.

use super::{Need, Writer, counters, lock};
use crate::layout::{RecordId, Words, account, kind, site};
use crate::{Amount, Layer, Memory, SiteKind, SiteOrigin};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

/// What the writer keeps about sites outside the file.
#[derive(Default)]
pub(super) struct Sites {
    all: Mutex<Vec<RecordId>>,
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
            lock(&self.sites.all).push(id);
        }
        id
    }

    fn account_of(&self, kind: SiteKind) -> RecordId {
        let key = SiteKind::new(Layer::Cuda, kind.memory, kind.device);
        *lock(&self.sites.accounts).entry(key).or_insert_with(|| {
            self.append(kind::ACCOUNT, account::WORDS, Need::Essential, |words| words.set(account::KIND, key.pack()))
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

    fn device_figure(&self, device: u8, word: usize) -> u64 {
        let account =
            lock(&self.sites.accounts).get(&SiteKind::new(Layer::Cuda, Memory::Device, Some(device))).copied();
        account.filter(|id| id.is_some()).map_or(0, |id| self.record(id, account::WORDS).at(word))
    }

    /// The device memory that is live through CUDA calls on `device`.
    pub fn cuda_bytes(&self, device: u8) -> u64 {
        self.device_figure(device, account::CUDA)
    }

    /// The most that has been in use on `device`.
    pub fn peak_bytes(&self, device: u8) -> u64 {
        self.device_figure(device, account::IN_USE + account::PEAK)
    }

    /// What a site holds now.
    pub fn live(&self, id: RecordId) -> Amount {
        counters::amount_at(self.record(id, site::WORDS), site::LIVE)
    }

    /// Every site that holds memory now.
    pub fn holdings(&self) -> Vec<(RecordId, Amount)> {
        let held = |&id: &RecordId| (id, self.live(id));
        lock(&self.sites.all).iter().map(held).filter(|(_, amount)| amount.blocks > 0).collect()
    }
}
