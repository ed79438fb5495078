//! Running `in_program.py` on the program's main thread, and the functions that it calls.

use super::{of, with};
use crate::holders;
use crate::python::api::{Api, Gil, Method, Object, Raw, StaticObject};
use crate::python::interpreter;
use crate::recorder;
use crate::sys::{SavedErrno, bus_errors, thread};
use foldhash::HashSet;
use gpuleak_ledger::lock;
use gpuleak_recording::End;
use gpuleak_recording::trace::Moment;
use std::ffi::{CString, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// The instance of `Steps`. A forked child inherits it, with the hooks that it has set.
static STEPS: StaticObject = StaticObject::empty();
static FUNCTIONS: [Method; 7] = [
    Method::new(c"steps", steps),
    Method::new(c"command_pid", command_pid),
    Method::new(c"note_cap", note_cap),
    Method::new(c"note_grad_on", note_grad_on),
    Method::new(c"step_ended", step_ended),
    Method::new(c"has_unused_model", has_unused_model),
    Method::new(c"stop", stop),
];

#[derive(Default)]
pub struct Calls {
    has_asked: AtomicBool,
    is_queued: AtomicBool,
    quiet_calls: AtomicU32,
}

impl Calls {
    /// Has the main thread run the script: once at first, and whenever a call of a model begins.
    pub fn ask(&self, quiet_calls: Option<u32>) {
        quiet_calls.inspect(|&count| self.quiet_calls.store(count, Relaxed));
        let is_wanted = quiet_calls.is_some() || !self.has_asked.load(Relaxed);
        if is_wanted && interpreter().is_some_and(|it| it.is_running()) && !self.is_queued.swap(true, Relaxed) {
            // SAFETY: it may be called from any thread, without the GIL.
            let add = |api: &Api| unsafe { (api.Py_AddPendingCall)(pending_call, std::ptr::null_mut()) } == 0;
            let is_queued = Api::get().is_some_and(add);
            self.is_queued.store(is_queued, Relaxed);
            self.has_asked.fetch_or(is_queued, Relaxed);
        }
    }
}

fn install(gil: Gil) -> Option<Object> {
    let names = gil.new_dict()?;
    let source = gil.interned(&CString::new(include_str!("in_program.py")).ok()?)?;
    names.set_item(c"__name__", &gil.interned(c"gpuleak.fit")?)?;
    gil.loaded_module(c"builtins")?.attribute(c"exec")?.apply_to(&[&source, &names])?;
    STEPS.set(names.entry(c"Steps")?.apply(&gil.namespace(&FUNCTIONS)?)?);
    let store = gil.function(&STORE)?;
    gil.import(c"atexit")?.attribute(c"register")?.apply(&store)?;
    STEPS.get(gil)
}

extern "C-unwind" fn pending_call(_: Raw) -> c_int {
    // SAFETY: pending calls run with the GIL.
    let (Some(fit), Some(gil)) = (recorder::recording().and_then(of), unsafe { Gil::assume() }) else { return 0 };
    fit.python.is_queued.store(false, Relaxed);
    match STEPS.get(gil).or_else(|| install(gil)) {
        Some(steps) => _ = gil.number(fit.python.quiet_calls.load(Relaxed).into()).and_then(|it| steps.apply(&it)),
        None => {
            _ = with(|_, recorder| {
                recorder.blind_spot("gpuleak fit could not lift this PyTorch's cap or follow its steps.")
            })
        }
    }
    0
}

/// Gives `work` the GIL, and Python its result or `None`.
fn function(work: impl FnOnce(Gil) -> Option<u32>) -> Raw {
    // SAFETY: Python calls these functions with the GIL.
    let Some(gil) = (unsafe { Gil::assume() }) else { return std::ptr::null_mut() };
    let (_errno, _caught) = (SavedErrno::new(), bus_errors::Caught::on(thread::current()));
    work(gil).and_then(|number| gil.number(number.into())).map_or_else(|| gil.none(), Object::into_raw)
}

extern "C-unwind" fn steps(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|_| with(|fit, _| lock(&fit.state).0.request.steps.max(1)))
}

extern "C-unwind" fn command_pid(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|_| with(|fit, _| lock(&fit.state).0.request.pid))
}

extern "C-unwind" fn note_cap(_: Raw, arguments: Raw, _: Raw) -> Raw {
    function(|gil| {
        // SAFETY: the caller keeps its arguments alive.
        let arguments: Vec<_> = unsafe { gil.borrow(arguments) }?.elements().collect();
        let (share, device) = (arguments.first()?.float()?, arguments.get(1)?.integer()?.try_into().ok()?);
        with(|fit, _| fit.change_room(device, |room| room.cap_share = Some(share).filter(|&share| share < 1.0)));
        None
    })
}

extern "C-unwind" fn note_grad_on(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|_| with(|fit, _| lock(&fit.state).0.had_grad_on = true).and(None))
}

extern "C-unwind" fn step_ended(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|_| {
        with(|fit, recorder| {
            fit.reached(recorder, Moment::OptimizerEnd);
            fit.store(recorder);
        });
        None
    })
}

extern "C-unwind" fn has_unused_model(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|gil| {
        let holders = holders::of(recorder::recording()?);
        holders.walk_now(recorder::recording()?, gil);
        with(|fit, _| {
            let models = lock(&holders.models).clone();
            let used: HashSet<_> = lock(&fit.tracer).modules.keys().filter_map(|it| models.get(it)).collect();
            models.values().any(|model| !used.contains(model)).into()
        })
    })
}

static STORE: Method = Method::new(c"gpuleak_fit_at_exit", store);

extern "C-unwind" fn store(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|gil| {
        holders::of(recorder::recording()?).walk_now(recorder::recording()?, gil);
        with(|fit, recorder| {
            fit.measure_room(recorder);
            fit.store(recorder);
        });
        None
    })
}

/// Ends the recording as the kill that follows would.
extern "C-unwind" fn stop(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|gil| {
        holders::of(recorder::recording()?).walk_now(recorder::recording()?, gil);
        with(|fit, recorder| {
            fit.measure_room(recorder);
            recorder.sample_cards();
            lock(&fit.state).0.is_stopped = true;
            fit.store(recorder);
            recorder::stop();
            recorder.writer.set_end(End::Signal(libc::SIGKILL as u8));
            (fit.report)(recorder);
        });
        None
    })
}
