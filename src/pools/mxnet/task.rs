//! Wraps an operator's `std::function` in one of ours, which carries the Python line to the worker. The line lives
//! and dies with the operator, so there is no table to bound.

use super::backlog;
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_recording::RecordId;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

const CLONE: u32 = 2;
const DESTROY: u32 = 3;

type Manager = unsafe extern "C-unwind" fn(*mut Function, *const Function, u32) -> bool;
/// Depending on the compiler, the two arguments come by reference in registers or by value on the stack.
type Invoker = unsafe extern "C-unwind" fn(*const Function, usize, usize, ByValue);

/// An operator's two arguments, where they come on the stack. On aarch64 they always come by reference.
#[repr(C)]
struct ByValue {
    #[cfg(target_arch = "x86_64")]
    run_context: [usize; 4],
    #[cfg(target_arch = "x86_64")]
    on_complete: [usize; 3],
    #[cfg(target_arch = "aarch64")]
    nothing: [usize; 0],
}

/// libstdc++'s `std::function`, which may be moved by copying its bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Function {
    closure: [usize; 2],
    manager: Option<Manager>,
    invoker: Option<Invoker>,
}

pub struct Task {
    work: Function,
    /// The Python stack that pushed the operator. One that is pushed repeatedly keeps only the latest.
    stack: AtomicU32,
    /// Pushes that have not run yet.
    waiting: AtomicU64,
}

/// A static, so that the address that marks a function as ours is always the same.
static MANAGER: Manager = manage;

impl Task {
    fn boxed(work: Function) -> usize {
        Box::into_raw(Box::new(Self { work, stack: AtomicU32::new(0), waiting: AtomicU64::new(0) })) as usize
    }

    pub fn pushed_by(&self, stack: RecordId) {
        self.stack.store(stack.0, Relaxed);
        self.waiting.fetch_add(1, Relaxed);
    }
}

pub fn wrap(function: &mut Function) {
    if function.manager.is_some() {
        *function = Function { closure: [Task::boxed(*function), 0], manager: Some(MANAGER), invoker: Some(invoke) };
    }
}

/// The task in a function that has been through `wrap`.
pub fn inside(function: &Function) -> Option<&Task> {
    let is_ours = function.manager.is_some_and(|manager| std::ptr::fn_addr_eq(manager, MANAGER));
    // SAFETY: a function with our manager owns a task.
    is_ours.then(|| unsafe { &*(function.closure[0] as *const Task) })
}

unsafe extern "C-unwind" fn manage(target: *mut Function, source: *const Function, operation: u32) -> bool {
    // SAFETY: `source` holds a task, whose own manager gets what libstdc++ would give it. Of `source` and `target`
    // only the closure is touched.
    unsafe {
        let task = (*source).closure[0] as *mut Task;
        let (work, Some(manager)) = (&raw mut (*task).work, (*task).work.manager) else { return false };
        match operation {
            CLONE => {
                let mut copy = *work;
                manager(&raw mut copy, work, CLONE);
                (*target).closure[0] = Task::boxed(copy);
            }
            DESTROY => {
                manager(work, work, DESTROY);
                // After an error, and at shutdown, the engine drops operators without running them.
                backlog::finished(Box::from_raw(task).waiting.into_inner());
            }
            _ => return manager(target, work, operation),
        }
    }
    false
}

/// Counts a push as finished when dropped, which an exception also does.
struct Running(u64);

impl Drop for Running {
    fn drop(&mut self) {
        backlog::finished(self.0);
    }
}

unsafe extern "C-unwind" fn invoke(function: *const Function, first: usize, second: usize, rest: ByValue) {
    // SAFETY: the function holds a task. The work destroys it by reporting that it is done, so no reference is kept.
    let (work, stack, was_waiting) = unsafe {
        let task = (*function).closure[0] as *const Task;
        let was_waiting = (*task).waiting.fetch_update(Relaxed, Relaxed, |waiting| waiting.checked_sub(1)).is_ok();
        (&raw const (*task).work, RecordId((*task).stack.load(Relaxed)), was_waiting)
    };
    let _running = Running(was_waiting.into());
    let _carried = Scoped::set(&thread::current().carried_stack, stack);
    // SAFETY: the wrapped function's own invoker, with the arguments that were meant for it.
    unsafe {
        if let Some(invoker) = (*work).invoker {
            invoker(work, first, second, rest);
        }
    }
}
