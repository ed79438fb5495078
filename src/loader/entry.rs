//! One hooked symbol, and the real functions behind it.
//!
//! There can be several: two CUDA runtimes in one process, or another interposer besides the driver. Each wrapper
//! forwards to exactly the function it was handed out for; a single "real" pointer would misroute calls or recurse.

use super::{lookup, modules};
use gpuleak_ledger::Memo;
use once_cell::race::OnceBox;
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

const SLOTS: usize = 4;

/// What kind of library defines a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    Driver,
    Runtime,
    Framework,
}

impl Provider {
    /// Exporting a name makes feature probes succeed in a process that has no CUDA. Such a call must fail, not crash.
    pub fn result_without_library(self) -> i32 {
        const CUDA_ERROR_NOT_INITIALIZED: i32 = 3;
        const CUDA_ERROR_INSUFFICIENT_DRIVER: i32 = 35;
        match self {
            Self::Driver => CUDA_ERROR_NOT_INITIALIZED,
            Self::Runtime => CUDA_ERROR_INSUFFICIENT_DRIVER,
            Self::Framework => 0,
        }
    }
}

/// A function's address.
pub struct Wrapper(pub *const ());

// SAFETY: it points at code, and is never dereferenced.
unsafe impl Sync for Wrapper {}

pub struct Entry {
    pub symbol: &'static CStr,
    name: &'static str,
    pub provider: Provider,
    /// The `cuGetProcAddress` version that introduced this signature.
    pub since: i32,
    /// A pointer to this function went to the program unwrapped.
    pub was_missed: AtomicBool,
    wrappers: [Wrapper; SLOTS],
    targets: [AtomicUsize; SLOTS],
    /// The first few call sites, each with its slot in the lowest bits. They spare a lookup that would miss the cache.
    near_bindings: [AtomicUsize; 4],
}

/// The slot, plus one, that each call site of an exported symbol is bound to.
static BINDINGS: OnceBox<Memo> = OnceBox::new();

const CALLER_SHIFT: u32 = 17;
const UNLOADS_MASK: usize = (1 << CALLER_SHIFT) - SLOTS;

/// A call site's address and the count of unloads, with room below for a slot.
#[inline]
fn near_key(caller: usize) -> usize {
    caller << CALLER_SHIFT | (modules::unloads() as usize * SLOTS) & UNLOADS_MASK
}

impl Entry {
    pub const fn new(symbol: &'static str, provider: Provider, since: i32, wrappers: [Wrapper; SLOTS]) -> Self {
        let (name, _) = symbol.split_at(symbol.len() - 1);
        let Ok(symbol) = CStr::from_bytes_with_nul(symbol.as_bytes()) else { panic!("not a C string") };
        let targets = [const { AtomicUsize::new(0) }; SLOTS];
        Self {
            symbol,
            name,
            provider,
            since,
            was_missed: AtomicBool::new(false),
            wrappers,
            targets,
            near_bindings: [const { AtomicUsize::new(0) }; 4],
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    pub fn target_in(&self, slot: usize) -> usize {
        self.targets[slot].load(Ordering::Acquire)
    }

    fn slot_for(&self, target: usize) -> Option<usize> {
        if self.provider == Provider::Driver {
            crate::cuda::driver::pin();
        }
        self.targets.iter().position(|slot| {
            slot.compare_exchange(0, target, Ordering::AcqRel, Ordering::Acquire).unwrap_or_else(|other| other) == 0
                || slot.load(Ordering::Acquire) == target
        })
    }

    /// What to hand the program in place of `target`.
    pub fn wrap(&'static self, target: usize) -> usize {
        if target == 0 || modules::own_range().contains(&target) {
            return target;
        }
        self.slot_for(target).map_or_else(|| self.miss(target), |slot| self.wrappers[slot].0 as usize)
    }

    /// Lets `target` through unwrapped, and has the report say so.
    pub fn miss(&'static self, target: usize) -> usize {
        // Beneath a runtime call there is still the driver's hook.
        if self.provider == Provider::Driver {
            self.was_missed.store(true, Ordering::Relaxed);
            crate::recorder::if_started(crate::cuda::note_missed_calls);
        }
        target
    }

    /// The function that the call at `caller` would have reached without gpuleak.
    #[inline(always)]
    pub fn target_for(&'static self, caller: usize) -> Option<usize> {
        let key = near_key(caller);
        // Which call site comes next is hard to predict, so they are compared without a branch.
        let near = self.near_bindings.iter().map(|it| it.load(Ordering::Acquire) ^ key).fold(usize::MAX, usize::min);
        if near < SLOTS { Some(self.target_in(near)) } else { self.far_target_for(caller) }
    }

    #[cold]
    fn far_target_for(&'static self, caller: usize) -> Option<usize> {
        let bindings = BINDINGS.get_or_init(|| Box::new(Memo::new(11)));
        let key = (std::ptr::from_ref(self) as usize, caller, modules::unloads());
        let hash = foldhash::fast::FixedState::default().hash_one(key);
        match bindings.get(hash).map(|slot| self.target_in(slot as usize - 1)) {
            Some(target @ 1..) => Some(target),
            _ => self.bind(bindings, hash, caller),
        }
    }

    #[cold]
    fn bind(&self, bindings: &Memo, hash: u64, caller: usize) -> Option<usize> {
        let (_errno, key) = (crate::process::SavedErrno::new(), near_key(caller));
        let target = lookup::as_linked_from(caller, self.symbol)?;
        if let Some(slot) = self.slot_for(target) {
            bindings.insert(hash, slot as u32 + 1);
            let is_outdated = |binding: usize| binding == 0 || (binding ^ key) & UNLOADS_MASK != 0;
            if let Some(near) = self.near_bindings.iter().find(|near| is_outdated(near.load(Ordering::Relaxed))) {
                near.store(key | slot, Ordering::Release);
            }
        }
        Some(target)
    }
}
