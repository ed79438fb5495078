//! The stacks that a thread runs on: its own, one for signals, and a spare one for work that needs much room.

use super::map_anonymous;
use super::thread::{self, Thread};
use crate::arch::{self, Work};
use gpuleak_linux::Uncancellable;
use once_cell::race::OnceNonZeroUsize;
use std::ffi::c_void;
use std::hint::black_box;
use std::num::NonZeroUsize;
use std::ptr::null_mut;

/// Generous, because the program's own `SA_ONSTACK` handlers will run on it too. Untouched pages cost nothing.
const SIGNAL_STACK_BYTES: usize = 512 << 10;
const SPARE_STACK_BYTES: usize = 1 << 20;
/// How much of the stack [`wiping_after`] clears, in pieces of what size, and how much it leaves for a signal's handler.
const WIPED_BYTES: usize = 64 << 10;
const PIECE_BYTES: usize = 4 << 10;
const RESERVED_BYTES: usize = 32 << 10;
const GUARD_BYTES: usize = arch::LARGEST_PAGE_BYTES;

#[cold]
pub fn prepare_thread(thread: &Thread) {
    let _uncancellable = Uncancellable::new();
    thread.stack_bounds.set(Some(stack_bounds().unwrap_or_default()));
    add_signal_stack();
}

fn stack_bounds() -> Option<(usize, usize)> {
    // SAFETY: the attributes are initialised by the first call and destroyed by the last.
    unsafe {
        let (mut attributes, mut lowest, mut bytes) = (std::mem::zeroed(), null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&attributes, &mut lowest, &mut bytes);
        libc::pthread_attr_destroy(&mut attributes);
        Some((lowest as usize, lowest as usize + bytes))
    }
}

/// A guard page, and `bytes` above it.
fn map_stack(bytes: usize) -> Option<*mut u8> {
    let pages = map_anonymous(GUARD_BYTES + bytes)?;
    // SAFETY: the pages are fresh.
    unsafe { libc::mprotect(pages.cast(), GUARD_BYTES, libc::PROT_NONE) };
    Some(pages)
}

/// Runs `work` on this thread but on a large stack, since a thread or coroutine may have only a few KiB left.
pub fn on_spare_stack<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    let (pages, mut work, mut result) = (map_stack(SPARE_STACK_BYTES)?, Some(work), None);
    let mut run: Work = &mut || result = work.take().and_then(|work| work());
    // SAFETY: the stack is fresh, its top is aligned, and nothing on it is used afterwards.
    unsafe {
        arch::call_on_stack(&mut run, pages.add(GUARD_BYTES + SPARE_STACK_BYTES));
        libc::munmap(pages.cast(), GUARD_BYTES + SPARE_STACK_BYTES);
    }
    result
}

/// Clears the stack that the caller's finished calls used, as far as there is room.
///
/// Kernels such as PyTorch's `cat` are passed large structures that are mostly unset. An address that was left on the
/// stack would come back in one, and make its block look used.
#[inline(always)]
fn wipe(bytes: usize) {
    #[inline(never)]
    fn wipe_pieces(pieces: usize) {
        let zeros = [0u8; PIECE_BYTES];
        black_box(&zeros);
        if pieces > 1 {
            wipe_pieces(pieces - 1);
        }
        // This keeps the frame until the deeper ones are done.
        black_box(&zeros);
    }

    let marker = 0u8;
    let (here, (lowest, highest)) =
        ((&raw const marker).addr(), thread::current().stack_bounds.get().unwrap_or_default());
    // A coroutine's or a signal handler's stack has no known size.
    if (lowest + RESERVED_BYTES + PIECE_BYTES..highest).contains(&here) {
        wipe_pieces((here - lowest - RESERVED_BYTES).min(bytes) / PIECE_BYTES);
    }
}

/// Runs `work`, which handles many blocks' addresses, and clears the stack that it used.
pub fn wiping_after<R>(work: impl FnOnce() -> R) -> R {
    #[inline(never)]
    fn in_own_frame<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    let result = in_own_frame(work);
    wipe(WIPED_BYTES);
    result
}

/// Clears the stack that a pool used to hand out an array.
#[inline(always)]
pub fn wipe_after_pool() {
    wipe(PIECE_BYTES);
}

fn signal_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: only asks.
    unsafe { libc::sigaltstack(null_mut(), &mut stack) };
    stack
}

/// Without a stack for signals, a thread cannot report its own overflow.
fn add_signal_stack() -> Option<()> {
    static KEY_PLUS_ONE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    if signal_stack().ss_flags != libc::SS_DISABLE {
        return None;
    }
    // SAFETY: the pages are fresh and stay mapped until the thread ends.
    unsafe {
        let key = KEY_PLUS_ONE.get_or_try_init(|| {
            let mut key = 0;
            let created = libc::pthread_key_create(&mut key, Some(remove_signal_stack)) == 0;
            created.then_some(NonZeroUsize::MIN.saturating_add(key as usize)).ok_or(())
        });
        let key = (key.ok()?.get() - 1) as libc::pthread_key_t;
        let pages = map_stack(SIGNAL_STACK_BYTES)?;
        libc::pthread_setspecific(key, pages.cast());
        let stack = libc::stack_t { ss_sp: pages.add(GUARD_BYTES).cast(), ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
        libc::sigaltstack(&stack, null_mut());
    }
    Some(())
}

unsafe extern "C" fn remove_signal_stack(pages: *mut c_void) {
    let disabled = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: these are the pages from `add_signal_stack`, and are unmapped only once the kernel has let go of them.
    unsafe {
        if signal_stack().ss_sp != pages.add(GUARD_BYTES) || libc::sigaltstack(&disabled, null_mut()) == 0 {
            libc::munmap(pages, GUARD_BYTES + SIGNAL_STACK_BYTES);
        }
    }
}
