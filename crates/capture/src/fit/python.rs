//! Running `in_program.py` in the program, and the functions that it calls.

use super::{CAP_SHARES, of, request, with};
use crate::holders;
use crate::python::api::{Api, Gil, Method, Object, Raw, StaticObject};
use crate::python::interpreter;
use crate::recorder;
use crate::sys::{SavedErrno, bus_errors, thread};
use foldhash::HashSet;
use gpuleak_ledger::lock;
use gpuleak_recording::engines::ENGINES;
use gpuleak_recording::notes::FitRequest;
use gpuleak_recording::trace::Moment;
use std::ffi::{CString, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// The instance of `Steps`. A forked child inherits it, with the hooks that it has set.
static STEPS: StaticObject = StaticObject::empty();
static FUNCTIONS: [Method; 9] = [
    Method::new(c"note_cap", note_cap),
    Method::new(c"note_grad_on", note_grad_on),
    Method::new(c"note_seconds_between_steps", note_seconds_between_steps),
    Method::new(c"step_ended", step_ended),
    Method::new(c"unserved_quiet_calls", unserved_quiet_calls),
    Method::new(c"has_unused_model", has_unused_model),
    Method::new(c"wants_more", wants_more),
    Method::new(c"store", store),
    Method::new(c"stop", stop),
];

#[derive(Default)]
pub struct Calls {
    is_queued: AtomicBool,
    quiet_calls: AtomicU32,
}

impl Calls {
    /// Has the main thread tell `in_program.py` that a call of a model has begun, if one has.
    pub fn ask(&self, quiet_calls: Option<u32>) {
        let Some(quiet_calls) = quiet_calls else { return };
        self.quiet_calls.store(quiet_calls, Relaxed);
        if interpreter().is_some_and(|it| it.is_running()) && !self.is_queued.swap(true, Relaxed) {
            // SAFETY: it may be called from any thread, without the GIL.
            let add = |api: &Api| unsafe { (api.Py_AddPendingCall)(pending_call, std::ptr::null_mut()) } == 0;
            self.is_queued.store(Api::get().is_some_and(add), Relaxed);
        }
    }
}

/// Starts the script. That is done while PyTorch is being imported, since a cap must be lifted before the first tensor.
pub fn follow_pytorch(gil: Gil) -> Option<()> {
    let (request, names) = (request()?, gil.new_dict()?);
    let text = |text: Vec<u8>| gil.interned(&CString::new(text).ok()?);
    names.set_item(c"__name__", &gil.interned(c"gpuleak.fit")?)?;
    names.set_item(c"ENGINES", &text(Vec::from_iter(ENGINES.iter().filter_map(|it| it.module)).join(" ").into())?)?;
    gil.loaded_module(c"builtins")?
        .attribute(c"exec")?
        .apply_to(&[&text(include_str!("in_program.py").into())?, &names])?;
    let running_file = text(FitRequest::running_file(&request.folder).into_os_string().into_encoded_bytes())?;
    let (steps, pid) = (gil.number(request.steps.max(1).into())?, gil.number(request.pid.into())?);
    let (functions, keeps_limit) = (gil.namespace(&FUNCTIONS)?, gil.number(request.keeps_limit.into())?);
    STEPS.set(names.entry(c"Steps")?.apply_to(&[&functions, &steps, &pid, &running_file, &keeps_limit])?);
    Some(())
}

extern "C-unwind" fn pending_call(_: Raw) -> c_int {
    // SAFETY: pending calls run with the GIL.
    let (Some(fit), Some(gil)) = (recorder::recording().and_then(of), unsafe { Gil::assume() }) else { return 0 };
    fit.python.is_queued.store(false, Relaxed);
    let Some(steps) = STEPS.get(gil) else {
        with(|_, recorder| recorder.blind_spot("gpuleak fit could not lift this PyTorch's cap or follow its steps."));
        return 0;
    };
    // The script ends the program by `SystemExit`, and any other exception is the program's own, such as Ctrl-C.
    let quiet_calls = gil.number(fit.python.quiet_calls.load(Relaxed).into());
    quiet_calls.map_or(0, |count| steps.apply_or_raise(&count).map_or(-1, |()| 0))
}

/// Gives `work` the GIL, and Python its result or `None`.
fn function(work: impl FnOnce(Gil) -> Option<u32>) -> Raw {
    // SAFETY: Python calls these functions with the GIL.
    let Some(gil) = (unsafe { Gil::assume() }) else { return std::ptr::null_mut() };
    let (_errno, _caught) = (SavedErrno::new(), bus_errors::Caught::on(thread::current()));
    work(gil).and_then(|number| gil.number(number.into())).map_or_else(|| gil.none(), Object::into_raw)
}

fn elements(gil: Gil, arguments: Raw) -> Vec<Object> {
    // SAFETY: Python keeps a function's arguments alive during the call.
    unsafe { gil.borrow(arguments) }.map(|tuple| tuple.elements().collect()).unwrap_or_default()
}

extern "C-unwind" fn note_cap(_: Raw, arguments: Raw, _: Raw) -> Raw {
    function(|gil| {
        let arguments = elements(gil, arguments);
        let (share, device) = (arguments.first()?.float()?, arguments.get(1)?.integer()?.try_into().ok()?);
        let mut shares = lock(&CAP_SHARES);
        shares.retain(|&(known, _)| known != device);
        shares.push((device, share));
        None
    })
}

extern "C-unwind" fn note_seconds_between_steps(_: Raw, arguments: Raw, _: Raw) -> Raw {
    function(|gil| {
        let seconds = elements(gil, arguments).first()?.integer()?.try_into().ok();
        with(|fit, _| lock(&fit.state).0.seconds_between_steps = seconds).and(None)
    })
}

/// The count of quiet calls, if the main thread has not fetched it, as when another thread calls the model.
extern "C-unwind" fn unserved_quiet_calls(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|_| with(|fit, _| fit.python.is_queued.load(Relaxed).then(|| fit.python.quiet_calls.load(Relaxed)))?)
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

/// Whether to go on although the steps that were asked for are done.
extern "C-unwind" fn wants_more(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|_| {
        let request = request()?;
        with(|fit, recorder| {
            let is_early =
                request.failure.is_some_and(|it| it.is_in_reach && recorder.writer.steps().count <= it.steps);
            (is_early || request.goes_on && lock(&fit.tracer).is_cheap()).into()
        })
    })
}

extern "C-unwind" fn has_unused_model(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|gil| {
        let holders = holders::of(recorder::recording()?);
        holders.walk_now(recorder::recording()?, gil);
        with(|fit, _| {
            let models = holders.models();
            let used: HashSet<_> = lock(&fit.tracer).modules.keys().filter_map(|it| models.get(it)).collect();
            models.values().any(|model| !used.contains(model)).into()
        })
    })
}

/// Brings the recording up to date, with the modules' names and the card's room.
fn take_stock(gil: Gil) -> Option<()> {
    holders::of(recorder::recording()?).walk_now(recorder::recording()?, gil);
    with(|fit, recorder| {
        fit.measure_room(recorder);
        recorder.sample_cards();
        fit.store(recorder);
    })
}

extern "C-unwind" fn store(_: Raw, _: Raw, _: Raw) -> Raw {
    function(|gil| take_stock(gil).and(None))
}

/// Marks the run as stopped. The recorder goes on, since loans must still be taken back while the program cleans up.
extern "C-unwind" fn stop(_: Raw, arguments: Raw, _: Raw) -> Raw {
    function(|gil| {
        let awaited_optimizer = elements(gil, arguments).first()?.is_true()?;
        take_stock(gil)?;
        with(|fit, recorder| {
            let mut state = lock(&fit.state);
            (state.0.is_stopped, state.0.awaited_optimizer) = (true, awaited_optimizer);
            drop(state);
            fit.store(recorder);
        });
        None
    })
}
