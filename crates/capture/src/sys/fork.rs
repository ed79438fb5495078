//! Keeping `fork` apart from work whose locks and descriptors a child would inherit and never release.
//!
//! glibc does not reset the lock of `dl_iterate_phdr` in a child, so its next `dlopen` would hang. Both sides wait for
//! a bounded time, since either may hold a lock of the program's that the other needs.

use super::thread;
use gpuleak_linux::wait::{pause_briefly, wait_while};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

const WAIT_MS: u32 = 2000;

static FORKING: AtomicU32 = AtomicU32::new(0);
static HOLDING_OFF: AtomicU32 = AtomicU32::new(0);
static IS_LOADER_BROKEN: AtomicBool = AtomicBool::new(false);

/// The start of `struct r_debug`.
#[repr(C)]
struct LoaderStatus {
    version: usize,
    first_module: usize,
    breakpoint: usize,
    is_changing_list: AtomicU32,
}

unsafe extern "C" {
    safe static _r_debug: LoaderStatus;
}

/// Whether this process was forked in the middle of another thread's `dlopen` or `dlclose`. glibc then ends or hangs
/// it at its next `dlopen`.
pub fn is_loader_broken() -> bool {
    IS_LOADER_BROKEN.load(SeqCst)
}

/// The address of the executable's `struct link_map`.
pub fn first_module() -> usize {
    _r_debug.first_module
}

/// A child starts from 0, also if it was forked by a signal handler in the middle of such work.
fn count_down(count: &AtomicU32) {
    let _ = count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// Makes other threads' `fork` wait until dropped.
pub struct HeldOff(());

impl HeldOff {
    pub fn new() -> Self {
        HOLDING_OFF.fetch_add(1, SeqCst);
        // Other libraries' fork handlers may call a hook.
        for _ in (0..WAIT_MS).take_while(|_| FORKING.load(SeqCst) > 0 && !thread::current().is_forking.get()) {
            count_down(&HOLDING_OFF);
            pause_briefly();
            HOLDING_OFF.fetch_add(1, SeqCst);
        }
        Self(())
    }
}

impl Drop for HeldOff {
    fn drop(&mut self) {
        count_down(&HOLDING_OFF);
    }
}

pub fn watch() {
    extern "C" fn before() {
        let _errno = super::SavedErrno::new();
        thread::current().is_forking.set(true);
        FORKING.fetch_add(1, SeqCst);
        wait_while(WAIT_MS, || HOLDING_OFF.load(SeqCst) > 0);
    }
    extern "C" fn in_parent() {
        thread::current().is_forking.set(false);
        count_down(&FORKING);
    }
    extern "C" fn in_child() {
        thread::current().is_forking.set(false);
        FORKING.store(0, SeqCst);
        HOLDING_OFF.store(0, SeqCst);
        IS_LOADER_BROKEN.store(_r_debug.is_changing_list.load(SeqCst) != 0, SeqCst);
    }
    // SAFETY: the handlers take no lock, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
