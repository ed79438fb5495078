//! From the calling stack to its site. A stack seen before costs a walk, a hash and a load.

use super::{CudaRequest, Recorder};
use crate::loader::modules;
use crate::pools;
use crate::stack::{NativeStack, Unwinder};
use foldhash::fast::FixedState;
use gpuleak_ledger::{Map, Memo};
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind, SiteOrigin};
use std::hash::BuildHasher;

pub struct Sites {
    unwinder: Unwinder,
    by_hash: Memo,
    by_content: Map<(SiteKind, SiteOrigin), RecordId>,
}

impl Default for Sites {
    fn default() -> Self {
        Self { unwinder: Unwinder::default(), by_hash: Memo::new(18), by_content: Map::default() }
    }
}

impl Recorder {
    /// The site of a CUDA allocation, which may turn out to be a pool's.
    pub(super) fn cuda_site(&self, request: &CudaRequest) -> RecordId {
        let kind = SiteKind {
            captured: self.graphs.is_capturing(),
            ..SiteKind::new(Layer::Cuda, request.memory, request.device)
        };
        let (kind, origin) = self.python_origin(kind);
        self.site_by_native_stack(kind, origin, request.call, |stack| match pools::claim(self, request, stack) {
            Some((pool, Role::Segment)) => SiteKind { role: Role::Segment, pool: Some(pool), ..kind },
            Some((layer, role)) => SiteKind { layer, role, ..kind },
            None => kind,
        })
    }

    /// The site of a call that allocates nothing for the program.
    pub fn call_site(&self, role: Role, device: Option<u8>, call: &'static str) -> RecordId {
        let (kind, origin) =
            self.python_origin(SiteKind { role, ..SiteKind::new(Layer::Cuda, Memory::Device, device) });
        self.site_by_native_stack(kind, origin, call, |_| kind)
    }

    /// The site of a framework's array. Where the thread has Python frames they are the key, since they cost a tenth
    /// of a native stack.
    #[inline]
    pub(super) fn array_site(&self, kind: SiteKind) -> RecordId {
        let (kind, origin) = self.python_origin(kind);
        if !origin.python.is_some() {
            return self.site_by_native_stack(kind, origin, "", |_| kind);
        }
        let hash = FixedState::default().hash_one((kind.pack(), origin.python, origin.carried));
        self.sites.by_hash.get(hash).map_or_else(|| self.new_python_site(hash, kind, origin), RecordId)
    }

    #[inline]
    fn python_origin(&self, kind: SiteKind) -> (SiteKind, SiteOrigin) {
        let errand = pools::errand(self);
        let origin = SiteOrigin { python: self.python_stack(), carried: errand.stack, ..SiteOrigin::default() };
        (
            SiteKind { backward: errand.is_backward, workspace: crate::thread::current().in_workspace.get(), ..kind },
            origin,
        )
    }

    #[cold]
    fn new_python_site(&self, hash: u64, kind: SiteKind, key: SiteOrigin) -> RecordId {
        let mut stack = NativeStack::EMPTY;
        self.sites.unwinder.capture(&mut stack);
        self.intern_site(hash, kind, key, SiteOrigin { native: self.native_stack(stack.addresses()), ..key })
    }

    fn site_by_native_stack(
        &self,
        kind: SiteKind,
        origin: SiteOrigin,
        call: &'static str,
        classify: impl FnOnce(&[usize]) -> SiteKind,
    ) -> RecordId {
        let mut stack = NativeStack::EMPTY;
        self.sites.unwinder.capture(&mut stack);
        let circumstances = (call.as_ptr(), modules::unloads(), crate::thread::current().in_pool.get());
        let key = (kind.pack(), origin.python, origin.carried, circumstances, stack.addresses());
        let hash = FixedState::default().hash_one(key);
        if let Some(site) = self.sites.by_hash.get(hash) {
            return RecordId(site);
        }
        let origin =
            SiteOrigin { native: self.native_stack(stack.addresses()), call: self.text(call.as_bytes()), ..origin };
        self.intern_site(hash, classify(stack.addresses()), origin, origin)
    }

    /// Finds or adds a site. Where there is no room, it is the one row that counts all such stacks of its kind.
    #[cold]
    fn intern_site(&self, hash: u64, kind: SiteKind, key: SiteOrigin, origin: SiteOrigin) -> RecordId {
        self.note_device(kind.device);
        pools::note_blind_spots(self);
        let intern = |key, origin| {
            let add = || Some(self.writer.add_site(kind, origin)).filter(|site| site.is_some()).ok_or(());
            self.sites.by_content.entry((kind, key)).or_try_insert_with(add).map(|site| *site)
        };
        let site =
            intern(key, origin).or_else(|()| intern(SiteOrigin::default(), SiteOrigin::default())).unwrap_or_default();
        self.sites.by_hash.insert(hash, site.0);
        site
    }
}
