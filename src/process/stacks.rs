//! Preparing a thread, the first time it records something.

use super::map_anonymous;
use crate::thread::Thread;
use once_cell::race::OnceNonZeroUsize;
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::null_mut;

/// Generous, because the program's own `SA_ONSTACK` handlers will run on it too. Untouched pages cost nothing.
const SIGNAL_STACK_BYTES: usize = 512 << 10;
const GUARD_BYTES: usize = 4096;

#[cold]
pub fn prepare_thread(thread: &Thread) {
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
        let pages = map_anonymous(GUARD_BYTES + SIGNAL_STACK_BYTES)?;
        libc::mprotect(pages.cast(), GUARD_BYTES, libc::PROT_NONE);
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
