//! From the calling stack to its site. A stack seen before costs a fingerprint and a load.

use super::{CudaRequest, Recorder};
use crate::python;
use crate::stack::{MAX_FRAMES, NativeStack, Unwinder};
use crate::sys::thread::{self, Thread};
use crate::sys::{Memo, modules};
use foldhash::fast::FixedState;
use gpuleak_linux::Uncancellable;
use gpuleak_linux::hint::{rare_path, rarely};
use gpuleak_recording::write::{SiteStack, SiteTable};
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind};
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Sites {
    unwinder: Unwinder,
    by_hash: Box<Memo>,
    /// The sites of recent arrays. A step's few hundred fit in four pages here, but take a page each in `by_hash`.
    recent: Box<Memo<512>>,
    /// How often idle sites were given up for reuse. Their numbers may now stand for other stacks.
    forgets: AtomicU64,
    pub(super) table: SiteTable,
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
            captured: self.captures.load(Relaxed) > 0,
            ..SiteKind::new(Layer::Cuda, request.memory, request.device)
        };
        self.site_by_native_stack(self.caller(thread::current(), kind), request.call, |kind, stack| {
            match (request.classify)(self, request, stack) {
                Some((pool, Role::Segment)) => SiteKind { role: Role::Segment, pool: Some(pool), ..kind },
                Some((layer, role)) => SiteKind { layer, role, ..kind },
                None => kind,
            }
        })
    }

    /// The site of a call that allocates nothing for the program.
    pub fn call_site(&self, role: Role, device: Option<u8>, call: &'static str) -> RecordId {
        let kind = SiteKind { role, ..SiteKind::new(Layer::Cuda, Memory::Device, device) };
        self.site_by_native_stack(self.caller(thread::current(), kind), call, |kind, _| kind)
    }

    /// The one site of all memory of this kind from before attaching.
    pub(super) fn older_site(&self, kind: SiteKind) -> RecordId {
        let (kind, none) = (SiteKind { is_older: true, ..kind }, RecordId::NONE);
        let hash = FixedState::default().hash_one(kind.pack());
        let stack = || SiteStack { kind, python: Vec::new(), native: Vec::new(), carried: none, call: none };
        self.sites.by_hash.get(hash).map_or_else(|| self.intern_site(hash, stack()), RecordId)
    }

    /// The site of a framework's array. Where the thread has Python frames they are the key, since they cost a tenth
    /// of a native stack.
    #[inline(always)]
    pub(super) fn array_site(&self, thread: &Thread, kind: SiteKind, bytes: u64) -> RecordId {
        // The rare paths get the fields of `caller` one by one, so that it can stay in registers.
        let caller @ Caller { kind, python, carried } = self.caller(thread, kind);
        let Some(python) = python else {
            rare_path();
            return self.site_without_frames(kind, carried, bytes);
        };
        let key = FixedState::default().hash_one((caller.key(), self.sites.forgets.load(Relaxed)));
        self.recent_site(key, move || self.python_site(kind, python, carried))
    }

    /// The cached site for `key`, or else what `find` gives. `key` must change when sites are given up for reuse.
    #[inline(always)]
    fn recent_site(&self, key: u64, find: impl FnOnce() -> RecordId) -> RecordId {
        self.sites.recent.get_or_find(key, move || Some(find().0)).map_or(RecordId::NONE, RecordId)
    }

    /// An autograd node of one type that asks for the same sizes in the same order has the same native stack.
    #[inline(never)]
    fn site_without_frames(&self, kind: SiteKind, carried: RecordId, bytes: u64) -> RecordId {
        let caller = Caller { kind, python: None, carried };
        let (node, by_stack) = (&thread::current().node_key, || self.site_by_native_stack(caller, "", |kind, _| kind));
        if node.get() == 0 {
            return by_stack();
        }
        let circumstances = (modules::unloads(), self.sites.forgets.load(Relaxed));
        node.set(FixedState::default().hash_one((node.get(), bytes, caller.key(), circumstances)));
        self.recent_site(node.get(), by_stack)
    }

    #[inline(always)]
    fn caller(&self, thread: &Thread, kind: SiteKind) -> Caller {
        let backward = rarely(thread.runs_backward_passes.get());
        Caller {
            kind: SiteKind { backward, workspace: kind.workspace | thread.in_workspace.get(), ..kind },
            python: python::interpreter().and_then(|python| python.stack_fingerprint(thread)),
            carried: if backward { RecordId(self.backward_stack.load(Relaxed)) } else { thread.carried_stack.get() },
        }
    }

    #[cold]
    fn python_site(&self, kind: SiteKind, python: u64, carried: RecordId) -> RecordId {
        let caller = Caller { kind, python: Some(python), carried };
        let hash = FixedState::default().hash_one(caller.key());
        self.sites.by_hash.get(hash).map_or_else(|| self.new_python_site(hash, caller), RecordId)
    }

    fn new_python_site(&self, hash: u64, Caller { kind, carried, .. }: Caller) -> RecordId {
        let _uncancellable = Uncancellable::new();
        let python = self.python_frames();
        self.intern_site(hash, SiteStack { kind, python, native: Vec::new(), carried, call: RecordId::NONE })
    }

    #[inline(never)]
    fn site_by_native_stack(
        &self,
        caller: Caller,
        call: &'static str,
        classify: impl FnOnce(SiteKind, &[usize]) -> SiteKind,
    ) -> RecordId {
        let circumstances =
            (call.as_ptr(), modules::unloads(), thread::current().in_pool.get(), self.is_older_listed());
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
        let site = SiteStack {
            kind: classify(caller.kind, stack.addresses()),
            // Naming a new module may find the interpreter, so native frames are named before Python's are read.
            native: stack.addresses().iter().map(|&address| self.native_frame(address)).collect(),
            python: self.python_frames(),
            carried: caller.carried,
            call: self.text(call.as_bytes()),
        };
        self.intern_site(hash, site)
    }

    /// Finds or adds a site. Where there is no room, it is the one row that counts all such stacks of its kind.
    #[cold]
    fn intern_site(&self, hash: u64, mut stack: SiteStack) -> RecordId {
        let SiteKind { layer, backward, device, .. } = stack.kind;
        if layer == Layer::PyTorch && stack.kind.is_in_use() && !backward && !stack.python.is_empty() {
            stack.kind.in_module_call = python::interpreter().map(|python| python.module_calls().is_some());
        }
        self.note_device(device);
        let Sites { table, by_hash, forgets, .. } = &self.sites;
        let forget = || {
            by_hash.clear();
            forgets.fetch_add(1, Relaxed);
            self.blind_spot(
                "Old stacks that hold nothing are counted in one row with no line, and later stacks show each frame once. Totals are exact.",
            );
        };
        table.site_of(&self.writer, stack, forget, |site| by_hash.insert(hash, site.0))
    }
}
