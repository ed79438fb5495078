//! The only way to the recorder. It protects the program from bookkeeping, and hides a parent's recorder from a fork.

use super::Recorder;
use crate::sys::thread::{self, Scoped};
use crate::sys::{self, SavedErrno, bus_errors};
use gpuleak_linux::Uncancellable;
use gpuleak_linux::hint::rarely;
use gpuleak_linux::wait::wait_while;
use gpuleak_recording::Gap;
use once_cell::race::OnceRef;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};

const IDLE: u8 = 0;
const STARTING: u8 = 1;
const RECORDING: u8 = 2;
const STOPPED: u8 = 3;

/// All zeros is a process that has not used CUDA.
struct Slot {
    phase: AtomicU8,
    recorder: AtomicPtr<Recorder>,
}

#[unsafe(link_section = "hot_statics")]
static SLOT: OnceRef<Slot> = OnceRef::new();

/// The slot is in a page that the kernel clears in every forked child, also where `pthread_atfork` is bypassed.
fn new_slot() -> Result<&'static Slot, ()> {
    let page = sys::map_anonymous(4096).ok_or(())?;
    // SAFETY: the page is ours, zeroed and never unmapped. Before Linux 4.14 the advice fails, and
    // `forget_after_fork` does its work.
    unsafe {
        libc::madvise(page.cast(), 4096, libc::MADV_WIPEONFORK);
        Ok(&*page.cast())
    }
}

impl Slot {
    #[inline]
    fn recorder(&self) -> Option<&'static Recorder> {
        // SAFETY: a recorder is never freed.
        unsafe { self.recorder.load(Ordering::Acquire).as_ref() }
    }
}

/// Abandons the parent's recorder, whose locks other threads may have held. The child starts its own if it needs one.
pub fn forget_after_fork() {
    if let Some(slot) = SLOT.get() {
        slot.recorder.store(std::ptr::null_mut(), Ordering::Release);
        slot.phase.store(IDLE, Ordering::Release);
    }
}

/// Forgets a recorder that has stopped. No other starts until [`forget_after_fork`] has made this a fresh process.
pub fn let_go() {
    if let Some(slot) = SLOT.get() {
        slot.recorder.store(std::ptr::null_mut(), Ordering::Release);
    }
}

/// This process's recorder, also after it has stopped. Safe in a signal handler and in a `vfork` child.
pub fn for_signal_handler() -> Option<&'static Recorder> {
    SLOT.get()?.recorder().filter(|recorder| recorder.pid == std::process::id())
}

/// Waits while a thread is creating the recording. Safe in a signal handler.
pub fn wait_for_start(timeout_ms: u32) {
    let is_starting = || SLOT.get().is_some_and(|slot| slot.phase.load(Ordering::Acquire) == STARTING);
    wait_while(timeout_ms, is_starting);
}

/// Ends the recording; hooks only forward from now on. Safe in a signal handler.
pub fn stop() {
    if let Some(slot) = SLOT.get() {
        slot.phase.store(STOPPED, Ordering::Release);
    }
}

/// Whether the recording has ended, or could not start.
pub fn is_stopped() -> bool {
    SLOT.get().is_some_and(|slot| slot.phase.load(Ordering::Acquire) == STOPPED)
}

/// The recorder, unguarded, for a hot path that only reads and writes atomics. Touching its file takes a
/// [`bus_errors::Caught`].
#[inline]
pub fn recording() -> Option<&'static Recorder> {
    SLOT.get().filter(|slot| slot.phase.load(Ordering::Acquire) == RECORDING)?.recorder()
}

/// Runs `record` if this process is being recorded. `errno` is kept, and a panic stops only the recording.
#[inline]
pub fn if_started<R>(record: impl FnOnce(&'static Recorder) -> R) -> Option<R> {
    let recorder = recording()?;
    guarded(|| record(recorder))
}

/// Runs `work` so that it cannot harm the program. None if this thread is in such work already, or if it panics.
#[inline]
pub fn guarded<R>(work: impl FnOnce() -> R) -> Option<R> {
    let _uncancellable = Uncancellable::new();
    guarded_lightly(work)
}

/// Like [`guarded`], for the hot path of every array. `work` must hold off cancellation itself, on its rare paths.
#[inline(always)]
pub fn guarded_lightly<R>(work: impl FnOnce() -> R) -> Option<R> {
    let thread = thread::current();
    if rarely(thread.in_recorder.get()) {
        return None;
    }
    let _in_recorder = Scoped::set(&thread.in_recorder, true);
    let _errno = SavedErrno::on(thread);
    let _caught = bus_errors::Caught::on(thread);
    let work = AssertUnwindSafe(|| {
        if thread.stack_bounds.get().is_none() {
            sys::stacks::prepare_thread(thread);
        }
        work()
    });
    catch_unwind(work).map_err(|_| give_up()).ok()
}

/// Ends the recording after a panic.
#[cold]
pub fn give_up() {
    stop();
    if let Some(recorder) = for_signal_handler() {
        recorder.writer.set_gap(Gap::StoppedEarly);
    }
}

/// Whether there has been a recording, or a start that failed.
pub fn has_begun() -> bool {
    SLOT.get().is_some_and(|slot| slot.phase.load(Ordering::Acquire) >= RECORDING)
}

/// Whether this thread is the one to create the recording. It must then [`publish`] or [`stop`], which the others wait for.
pub fn claim_start() -> bool {
    let Ok(slot) = SLOT.get_or_try_init(new_slot) else { return false };
    let has_won = slot.phase.compare_exchange(IDLE, STARTING, Ordering::AcqRel, Ordering::Acquire).is_ok();
    if !has_won {
        wait_for_start(30_000);
    }
    has_won
}

pub fn publish(recorder: &'static Recorder) {
    if let Some(slot) = SLOT.get() {
        slot.recorder.store(std::ptr::from_ref(recorder).cast_mut(), Ordering::Release);
        slot.phase.store(RECORDING, Ordering::SeqCst);
    }
}
