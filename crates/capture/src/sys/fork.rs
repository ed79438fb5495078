//! Keeping `fork` apart from work whose locks and descriptors a child would inherit and never release.
//!
//! glibc does not reset the lock of `dl_iterate_phdr` in a child, so its next `dlopen` would hang. Both sides wait for
//! a bounded time, since either may hold a lock of the program's that the other needs.

use super::thread;
use crate::arch::control_block;
use gpuleak_linux::wait::{pause_briefly, wait_while};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

const WAIT_MS: u32 = 2000;

static FORKING: AtomicU32 = AtomicU32::new(0);
static HOLDING_OFF: AtomicU32 = AtomicU32::new(0);
/// The control blocks of the threads that hold off `fork`, or 0. A thread-local flag will not do: hooks come here before
/// the constructor, and [`thread::settle`] needs thread-locals to be unused until then.
static HOLDERS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];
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

/// Stops at 0, since a child's counts are reset even if a signal handler forked it in the middle of counted work.
fn count_down(count: &AtomicU32) {
    let _ = count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// Makes other threads' `fork` wait until dropped.
pub struct HeldOff(Option<&'static AtomicUsize>);

impl HeldOff {
    pub fn new() -> Self {
        let this_thread = control_block();
        HOLDING_OFF.fetch_add(1, SeqCst);
        // A fork cannot go first if it is waiting for this very thread, or if one of its handlers has called a hook.
        let must_yield = || {
            FORKING.load(SeqCst) > 0
                && !HOLDERS.iter().any(|holder| holder.load(SeqCst) == this_thread)
                && !thread::current().is_forking.get()
        };
        for _ in (0..WAIT_MS).take_while(|_| must_yield()) {
            count_down(&HOLDING_OFF);
            pause_briefly();
            HOLDING_OFF.fetch_add(1, SeqCst);
        }
        Self(HOLDERS.iter().find(|holder| holder.compare_exchange(0, this_thread, SeqCst, SeqCst).is_ok()))
    }
}

impl Drop for HeldOff {
    fn drop(&mut self) {
        self.0.inspect(|holder| holder.store(0, SeqCst));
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
        HOLDERS.iter().for_each(|holder| holder.store(0, SeqCst));
        IS_LOADER_BROKEN.store(_r_debug.is_changing_list.load(SeqCst) != 0, SeqCst);
    }
    // SAFETY: the handlers take no lock, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

#[cfg(test)]
mod tests {
    use super::{FORKING, HeldOff, SeqCst, WAIT_MS, count_down};
    use std::time::Instant;

    #[test]
    fn a_thread_that_a_fork_waits_for_does_not_wait_for_that_fork() {
        let _outer = HeldOff::new();
        FORKING.fetch_add(1, SeqCst);
        let began = Instant::now();
        drop(HeldOff::new());
        count_down(&FORKING);
        assert!(began.elapsed().as_millis() < WAIT_MS.into());
    }
}
