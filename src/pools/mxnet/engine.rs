//! The engine, whose workers run operators long after Python has pushed them.

use super::Context;
use super::backlog::BACKLOG;
use super::task::{self, Function};
use super::virtual_table::Class;
use gpuleak_capture::process;
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::thread;

pub static CLASS: Class = Class::named(&[
    c"N5mxnet6engine23ThreadedEnginePerDeviceE",
    c"N5mxnet6engine20ThreadedEnginePooledE",
    c"N5mxnet6engine11NaiveEngineE",
]);

const NEW_OPERATOR: usize = 4;
const PUSH: usize = 6;

type NewOperator = unsafe extern "C-unwind" fn(usize, *mut Function, usize, usize, usize, usize, usize) -> usize;
type Push = unsafe extern "C-unwind" fn(usize, *const Function, Context, usize, usize);

/// Overrides two methods. The threaded engines' other ways to queue work all go through these two.
pub fn overrides(methods: &mut [usize]) {
    methods[NEW_OPERATOR] = new_operator as NewOperator as usize;
    methods[PUSH] = push as Push as usize;
}

unsafe extern "C-unwind" fn new_operator(
    engine: usize,
    work: *mut Function,
    reads: usize,
    writes: usize,
    property: usize,
    name: usize,
    waits: usize,
) -> usize {
    // SAFETY: `work` is passed by value, so it is this call's to change. The rest is forwarded as it came.
    unsafe {
        task::wrap(&mut *work);
        CLASS.real::<NewOperator>(NEW_OPERATOR)(engine, work, reads, writes, property, name, waits)
    }
}

unsafe extern "C-unwind" fn push(
    engine: usize,
    operator: *const Function,
    context: Context,
    priority: usize,
    profiles: usize,
) {
    // SAFETY: an operator starts with its function, and lives until it has been pushed.
    if let Some(task) = unsafe { task::inside(&*operator) } {
        let queued = super::backlog::pushed();
        let record = |recorder: &Recorder| {
            BACKLOG.of(recorder).on_push(recorder, queued);
            // An operator may push others.
            Some(recorder.python_stack()).filter(|own| own.is_some()).unwrap_or(thread::current().carried_stack.get())
        };
        // The first push comes before the first CUDA call, and its line is needed too.
        let stack = if context.is_gpu() { process::starting(record) } else { recorder::if_started(record) };
        task.pushed_by(stack.unwrap_or_default());
    }
    // SAFETY: the method that was called, with its own arguments.
    unsafe { CLASS.real::<Push>(PUSH)(engine, operator, context, priority, profiles) }
}
