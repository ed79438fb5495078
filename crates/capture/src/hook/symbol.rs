//! One hooked symbol, and the real functions behind it.
//!
//! There can be several: two CUDA runtimes in one process, or another interposer besides the driver. Each wrapper
//! forwards to exactly the function it was handed out for; a single "real" pointer would misroute calls or recurse.

use crate::sys::{Memo, lookup, modules};
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};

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

/// The first two fields are all that a call reads, and share a cache line.
#[repr(C, align(64))]
pub struct Entry {
    /// A few of this entry's [`BINDINGS`]. A framework's hot functions have few callers.
    recent_bindings: Memo<1>,
    targets: [AtomicUsize; SLOTS],
    pub symbol: &'static CStr,
    name: &'static str,
    pub provider: Provider,
    /// The `cuGetProcAddress` version that introduced this signature.
    pub since: i32,
    /// One for each slot, or none for a symbol that is only ever linked to.
    wrappers: &'static [Wrapper],
}

/// The slot, plus one, that each call site of an exported symbol is bound to.
static BINDINGS: Memo = Memo::new();

impl Entry {
    pub const fn new(symbol: &'static str, provider: Provider, since: i32, wrappers: &'static [Wrapper]) -> Self {
        let (name, _) = symbol.split_at(symbol.len() - 1);
        let Ok(symbol) = CStr::from_bytes_with_nul(symbol.as_bytes()) else { panic!("not a C string") };
        let targets = [const { AtomicUsize::new(0) }; SLOTS];
        Self { recent_bindings: Memo::new(), targets, symbol, name, provider, since, wrappers }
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
            crate::driver::pin();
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
        let wrapper = self.slot_for(target).and_then(|slot| self.wrappers.get(slot));
        wrapper.map_or_else(|| self.miss(target), |wrapper| wrapper.0 as usize)
    }

    /// Each wrapper that was handed out, with its real function.
    pub fn wrapped(&self) -> impl Iterator<Item = (usize, usize)> {
        let pairs = self.wrappers.iter().enumerate().map(|(slot, wrapper)| (wrapper.0 as usize, self.target_in(slot)));
        pairs.filter(|&(_, target)| target != 0)
    }

    /// Lets `target` through unwrapped, and has the report say so.
    pub fn miss(&'static self, target: usize) -> usize {
        // Beneath a runtime call there is still the driver's hook.
        if self.provider == Provider::Driver {
            let name = self.name;
            crate::recorder::admit(&format!(
                "The program fetched a form of {name} that gpuleak cannot wrap; calls to it are not seen."
            ));
        }
        target
    }

    /// The function that the call at `caller` would have reached without gpuleak.
    #[inline(always)]
    pub fn target_for(&'static self, caller: usize) -> Option<usize> {
        let key = foldhash::fast::FixedState::default().hash_one((caller, modules::unloads()));
        match self.recent_bindings.get(key) {
            Some(slot) => Some(self.target_in((slot as usize - 1) % SLOTS)),
            None => self.bind(key, caller),
        }
    }

    #[cold]
    fn bind(&self, key: u64, caller: usize) -> Option<usize> {
        let hash = foldhash::fast::FixedState::default().hash_one((key, std::ptr::from_ref(self)));
        if let Some(slot) = BINDINGS.get(hash) {
            self.recent_bindings.insert(key, slot);
            return Some(self.target_in((slot as usize - 1) % SLOTS)).filter(|&target| target != 0);
        }
        let _errno = crate::sys::SavedErrno::new();
        let target = lookup::as_linked_from(caller, self.symbol)?;
        if let Some(slot) = self.slot_for(target) {
            BINDINGS.insert(hash, slot as u32 + 1);
        }
        Some(target)
    }
}
