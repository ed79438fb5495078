//! From the calling stack to its site. A stack seen before costs a fingerprint and a load.

use super::{CudaRequest, Recorder};
use crate::loader::modules;
use crate::stack::{MAX_FRAMES, NativeStack, Unwinder};
use crate::{pools, python};
use foldhash::fast::FixedState;
use gpuleak_ledger::{Map, Memo};
use gpuleak_recording::hint::rarely;
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind, SiteOrigin, Uncancellable};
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

/// What is known of an allocating thread, short of its native stack.
#[derive(Clone, Copy)]
struct Caller {
    kind: SiteKind,
    /// The fingerprint of its Python frames.
    python: Option<u64>,
    carried: RecordId,
}

impl Caller {
    #[inline]
    fn key(self) -> (u64, u64, RecordId) {
        (self.kind.pack(), self.python.unwrap_or(0), self.carried)
    }
}

impl Recorder {
    /// The site of a CUDA allocation, which may turn out to be a pool's.
    pub(super) fn cuda_site(&self, request: &CudaRequest) -> RecordId {
        let kind = SiteKind {
            captured: self.graphs.is_capturing(),
            ..SiteKind::new(Layer::Cuda, request.memory, request.device)
        };
        self.site_by_native_stack(self.caller(kind), request.call, |kind, stack| {
            match pools::claim(self, request, stack) {
                Some((pool, Role::Segment)) => SiteKind { role: Role::Segment, pool: Some(pool), ..kind },
                Some((layer, role)) => SiteKind { layer, role, ..kind },
                None => kind,
            }
        })
    }

    /// The site of a call that allocates nothing for the program.
    pub fn call_site(&self, role: Role, device: Option<u8>, call: &'static str) -> RecordId {
        let kind = SiteKind { role, ..SiteKind::new(Layer::Cuda, Memory::Device, device) };
        self.site_by_native_stack(self.caller(kind), call, |kind, _| kind)
    }

    /// The site of a framework's array. Where the thread has Python frames they are the key, since they cost a tenth
    /// of a native stack.
    #[inline(always)]
    pub(super) fn array_site(&self, kind: SiteKind) -> RecordId {
        let caller = self.caller(kind);
        if rarely(caller.python.is_none()) {
            return self.site_by_native_stack(caller, "", |kind, _| kind);
        }
        let hash = FixedState::default().hash_one(caller.key());
        match self.sites.by_hash.get(hash) {
            Some(site) => RecordId(site),
            None => self.new_python_site(hash, caller),
        }
    }

    #[inline(always)]
    fn caller(&self, kind: SiteKind) -> Caller {
        let errand = pools::errand(self);
        Caller {
            kind: SiteKind {
                backward: errand.is_backward,
                workspace: crate::thread::current().in_workspace.get(),
                ..kind
            },
            python: python::interpreter().and_then(python::Interpreter::stack_fingerprint),
            carried: errand.stack,
        }
    }

    fn python_origin(&self, caller: Caller) -> SiteOrigin {
        SiteOrigin { python: self.python_stack(), carried: caller.carried, ..SiteOrigin::default() }
    }

    #[cold]
    fn new_python_site(&self, hash: u64, caller: Caller) -> RecordId {
        let _uncancellable = Uncancellable::new();
        let key = self.python_origin(caller);
        let known = self.sites.by_content.get(&(caller.kind, key)).map(|site| *site);
        if let Some(site) = known {
            self.sites.by_hash.insert(hash, site.0);
            return site;
        }
        let mut stack = NativeStack::EMPTY;
        self.sites.unwinder.capture(&mut stack);
        self.intern_site(hash, caller.kind, key, SiteOrigin { native: self.native_stack(stack.addresses()), ..key })
    }

    #[inline(never)]
    fn site_by_native_stack(
        &self,
        caller: Caller,
        call: &'static str,
        classify: impl FnOnce(SiteKind, &[usize]) -> SiteKind,
    ) -> RecordId {
        let circumstances = (call.as_ptr(), modules::unloads(), crate::thread::current().in_pool.get());
        let hash = FixedState::default().hash_one((caller.key(), circumstances, self.sites.unwinder.fingerprint()));
        self.sites.by_hash.get(hash).map_or_else(|| self.new_native_site(hash, caller, call, classify), RecordId)
    }

    #[cold]
    #[inline(never)]
    fn new_native_site(
        &self,
        hash: u64,
        caller: Caller,
        call: &'static str,
        classify: impl FnOnce(SiteKind, &[usize]) -> SiteKind,
    ) -> RecordId {
        let _uncancellable = Uncancellable::new();
        let mut stack = NativeStack::EMPTY;
        self.sites.unwinder.capture(&mut stack);
        if stack.addresses().len() == MAX_FRAMES && caller.python.is_none() {
            self.blind_spot(format!("Native stacks deeper than {MAX_FRAMES} frames lack their outer frames."));
        }
        let (native, call) = (self.native_stack(stack.addresses()), self.text(call.as_bytes()));
        let origin = SiteOrigin { native, call, ..self.python_origin(caller) };
        self.intern_site(hash, classify(caller.kind, stack.addresses()), origin, origin)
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
