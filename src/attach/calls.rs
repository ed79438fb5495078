//! Sending loaded modules' calls to the hooks, as the loader would have with a preload.
//!
//! The library's own exports say which names have hooks. Pointers that were fetched from the driver are found by their values.

use crate::{cuda, pools};
use foldhash::HashMap;
use gpuleak_capture::driver;
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::lookup;
use gpuleak_capture::sys::modules::{self, Loaded};
use gpuleak_capture::sys::rebind::{self, Writable};
use gpuleak_ledger::lock;
use once_cell::race::OnceBox;
use std::ffi::CString;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The driver and the C library lie beneath the hooks, so their calls are not redirected.
const LEFT_ALONE: [&str; 7] =
    ["libcuda.so", "libnvidia-", "libc.so.", "libdl.so.", "libpthread.so.", "ld-", "linux-vdso"];

static IS_ON: AtomicBool = AtomicBool::new(false);
/// How many modules had been loaded at the last binding.
static BOUND_LOADS: AtomicU64 = AtomicU64::new(0);
/// What each slot held before its hook. It is locked only under the loader's lock, so no child inherits it locked.
static REPLACED: Mutex<Option<HashMap<(usize, usize), usize>>> = Mutex::new(None);

/// Each hook's address, by name.
fn hooks() -> &'static HashMap<Vec<u8>, usize> {
    static HOOKS: OnceBox<HashMap<Vec<u8>, usize>> = OnceBox::new();
    // A hook on the C library goes straight there, and would pass by another library that has taken over the name.
    let is_taken_over = |name: &[u8]| {
        let Ok(name) = CString::new(name) else { return true };
        lookup::next(&name).is_some_and(|of_libc| lookup::global(&name) != Some(of_libc))
    };
    let own = || modules::with_module_at(modules::own_range().start, |module| module.exports()).into_iter().flatten();
    HOOKS.get_or_init(|| Box::new(own().filter(|(name, _)| !is_taken_over(name)).collect()))
}

/// The driver's functions that have hooks. None until the driver is loaded.
pub fn fetchable() -> Option<&'static cuda::Fetchable> {
    static FETCHABLE: OnceBox<cuda::Fetchable> = OnceBox::new();
    driver::pin();
    FETCHABLE.get_or_try_init(|| cuda::Fetchable::find().map(Box::new).ok_or(())).ok()
}

/// Visits the modules that were loaded after the first `earlier`, and returns the count of loads so far.
fn visit_since(earlier: u64, visit: impl Fn(&Loaded, &Writable)) -> u64 {
    // A module is listed before the loader has finished with it.
    let loads = modules::loads();
    lookup::wait_for_loads();
    let writable = Writable::now();
    modules::visit_loaded(earlier..loads, |module| {
        let is_ours = module.range().start == modules::own_range().start;
        if !is_ours && !LEFT_ALONE.iter().any(|prefix| module.is_named(prefix)) {
            visit(module, &writable);
        }
    });
    loads
}

/// Repeats [`visit_since`] until no module is loaded meanwhile, as a new one can hide another from the visit.
fn visit_all_since(mut earlier: u64, visit: impl Fn(&Loaded, &Writable)) -> u64 {
    const MOST_PASSES: usize = 8;
    for _ in 0..MOST_PASSES {
        earlier = visit_since(earlier, &visit);
        if earlier == modules::loads() {
            break;
        }
    }
    earlier
}

fn bind_since(earlier: u64) {
    let (hooks, fetchable) = (hooks(), fetchable());
    let bind = |module: &Loaded, writable: &Writable| {
        let mut replaced = lock(&REPLACED);
        let Some(replaced) = replaced.as_mut().filter(|_| IS_ON.load(SeqCst)) else { return };
        let hook_for = |name: &[u8], slot, real| {
            let hook = hooks.get(name).copied().filter(|&hook| hook != real)?;
            replaced.insert((slot, hook), real);
            Some(hook)
        };
        // SAFETY: the loader has finished with the module, and each hook has the signature of what it replaces.
        unsafe {
            rebind::by_name(module, writable, hook_for);
            fetchable.inspect(|it| rebind::by_value(module, writable, it.addresses(), |real| it.wrap(real)));
        }
    };
    BOUND_LOADS.fetch_max(visit_all_since(earlier, bind), SeqCst);
}

pub fn bind_all() {
    modules::find_map(|_| Some(lock(&REPLACED).replace(HashMap::default())));
    IS_ON.store(true, SeqCst);
    bind_since(0);
}

/// Binds new modules, for the watcher and for `dlsym`, which precedes a module's use. It allocates only after a load.
pub fn bind_new_modules() {
    if IS_ON.load(SeqCst) && modules::loads() != BOUND_LOADS.load(SeqCst) {
        recorder::guarded(|| bind_since(BOUND_LOADS.load(SeqCst)));
    }
}

pub fn put_back() {
    IS_ON.store(false, SeqCst);
    let replaced = modules::find_map(|_| lock(&REPLACED).take()).unwrap_or_default();
    let (hooks, own) = (hooks(), modules::own_range());
    let wrapped: HashMap<_, _> = cuda::wrapped().chain(pools::wrapped()).collect();
    // SAFETY: each word gets the function that it had, or that its wrapper calls.
    visit_all_since(0, |module, writable| unsafe {
        let real_for =
            |name: &[u8], slot, hook| replaced.get(&(slot, hook)).copied().filter(|_| hooks.contains_key(name));
        rebind::by_name(module, writable, real_for);
        rebind::by_value(module, writable, own.start..=own.end, |wrapper| wrapped.get(&wrapper).copied());
    });
}

/// Notes a blind spot if `dlsym`, which other hooks depend on, could not be hooked.
pub fn note_unbound(recorder: &Recorder) {
    if !hooks().contains_key(&b"dlsym"[..]) {
        recorder.blind_spot(
            "Another library takes over dlsym, which hides the CUDA functions that are fetched from now on.",
        );
    }
}
