//! JAX. Its CUDA plug-in exports only a table of functions, so it is handed a copy with the buffer calls wrapped.
//! Arrays are known by their buffer handles.

mod errors;
mod pjrt;

use super::needs::{Caller, Callers};
use errors::During;
use gpuleak_capture::process;
use gpuleak_capture::recorder::{self, CudaRequest, PerRecording, Recorder};
use gpuleak_capture::sys::lookup::Library;
use gpuleak_capture::sys::{modules, sealed, thread};
use gpuleak_ledger::Map;
use gpuleak_recording::{Layer, Memory, Role, SiteKind};
use once_cell::race::OnceBox;
use pjrt::{Arguments, Error, Function, Program, SUBJECT, Table, slot};
use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

const PLUGINS: [&str; 2] = ["xla_cuda", "pjrt_c_api_gpu"];
const UNSEEN: &str = "This JAX's arrays cannot be seen; its whole pool is counted as one block.";

static GET_API: AtomicUsize = AtomicUsize::new(0);
/// The plug-in's table, and our copy.
static TABLES: OnceBox<(Table, Vec<usize>)> = OnceBox::new();
/// An error does not say which GPU it is about; the latest array's is the best there is.
static LATEST_DEVICE: AtomicU8 = AtomicU8::new(0);

/// Each wrapper of a call that makes a buffer names the field that receives it.
const WRAPPERS: [(usize, Function); 20] = [
    (slot::BUFFER_FROM_HOST, creates::<{ slot::BUFFER_FROM_HOST }, 14>),
    (slot::COPY_TO_DEVICE, creates::<{ slot::COPY_TO_DEVICE }, 4>),
    (slot::COPY_TO_MEMORY, creates::<{ slot::COPY_TO_MEMORY }, 4>),
    (slot::RETRIEVE_BUFFER, creates::<{ slot::RETRIEVE_BUFFER }, 4>),
    (slot::UNINITIALIZED_BUFFER, creates::<{ slot::UNINITIALIZED_BUFFER }, 9>),
    (slot::DONATE_WITH_DEPENDENCY, replaces::<{ slot::DONATE_WITH_DEPENDENCY }, 5>),
    (slot::BITCAST, replaces::<{ slot::BITCAST }, 7>),
    (slot::BUFFER_DESTROY, frees::<{ slot::BUFFER_DESTROY }>),
    (slot::BUFFER_DELETE, frees::<{ slot::BUFFER_DELETE }>),
    (slot::IS_DELETED, is_deleted),
    (slot::ERROR_MESSAGE, errors::message),
    (slot::EVENT_ON_READY, errors::on_ready),
    (slot::EVENT_ERROR, errors::returns::<{ slot::EVENT_ERROR }>),
    (slot::EVENT_AWAIT, errors::returns::<{ slot::EVENT_AWAIT }>),
    (slot::CLIENT_CREATE, errors::returns::<{ slot::CLIENT_CREATE }>),
    (slot::COMPILE, errors::returns::<{ slot::COMPILE }>),
    (slot::DESERIALIZE_AND_LOAD, errors::returns::<{ slot::DESERIALIZE_AND_LOAD }>),
    (slot::COPY_TO_HOST, copy_to_host),
    (slot::EXECUTE, execute),
    (slot::LOADED_EXECUTABLE_DESTROY, forget_executable),
];

static PLUGIN: PerRecording<Plugin> = PerRecording::new();

#[derive(Default)]
struct Plugin {
    /// What is known of each computation, by loaded executable.
    programs: Map<usize, Program>,
    /// Buffers that hold an error in place of memory. What is computed from them holds the same one.
    failed_buffers: Map<usize, ()>,
    has_run_out: AtomicBool,
}

pub fn wrap_get_api(real: usize) -> usize {
    let is_cuda = modules::with_module_at(real, |module| PLUGINS.iter().any(|name| module.is_named(name)));
    let is_first = || GET_API.compare_exchange(0, real, Relaxed, Relaxed).unwrap_or_else(|other| other ^ real) == 0;
    if is_cuda == Some(true) && is_first() { get_api as *const () as usize } else { real }
}

pub fn note_missing_hooks(recorder: &Recorder, callers: &Callers) {
    if TABLES.get().is_none() && PLUGINS.iter().any(|name| callers.include(name)) {
        recorder.blind_spot(UNSEEN);
    }
}

/// All that the plug-in itself takes from CUDA is its pool. A preloaded wrapper of the call may lie in between.
pub fn claim(request: &CudaRequest, callers: &Callers) -> Option<(Layer, Role)> {
    TABLES.get()?;
    let call = CString::new(request.call).ok()?;
    let passes_on = |caller: &Caller| {
        let its_own = || Library::holding(caller.range.start)?.symbol(&call);
        caller.is_named("libcuda") || its_own().is_some_and(|function| caller.range.contains(&function))
    };
    let inner = callers.iter().position(|caller| caller.range.contains(&GET_API.load(Relaxed)))?;
    callers.iter().take(inner).all(passes_on).then_some((Layer::Jax, Role::Segment))
}

extern "C-unwind" fn get_api() -> *const usize {
    // SAFETY: that is the real function's signature, and what it returns is its table.
    let (real, table) = unsafe {
        let real = std::mem::transmute::<usize, extern "C-unwind" fn() -> *const usize>(GET_API.load(Relaxed))();
        (real, Table::checked(real))
    };
    let Some(table) = table else {
        recorder::admit(UNSEEN);
        return real;
    };
    let mut copy = table.0.to_vec();
    for (slot, wrapper) in WRAPPERS {
        if let Some(entry) = copy.get_mut(slot).filter(|entry| **entry != 0) {
            *entry = wrapper as usize;
        }
    }
    TABLES.get_or_init(|| Box::new((table, copy))).1.as_ptr()
}

/// Makes the real call and then, unless it failed, records what it did.
fn forward(slot: usize, arguments: Arguments, record: impl FnOnce(&Recorder, &Table)) -> Error {
    let Some((table, _)) = TABLES.get() else { return 0 };
    let error = table.call(slot, arguments);
    process::starting(|recorder| {
        if error == 0 { record(recorder, table) } else { errors::note(recorder, &table.failure(error), During::Other) }
    });
    error
}

fn add(recorder: &Recorder, table: &Table, buffer: usize) {
    // The pool hands out multiples of this.
    const ALIGNMENT_BYTES: u64 = 256;
    if let (Some(device), Some(bytes @ 1..)) = (table.device_of(buffer), table.size_bytes(buffer)) {
        LATEST_DEVICE.store(device, Relaxed);
        let kind = SiteKind::new(Layer::Jax, Memory::Device, Some(device));
        recorder.array_allocated(kind, buffer as u64, bytes.next_multiple_of(ALIGNMENT_BYTES));
    }
}

/// Counts a computation's temporaries, which live beside its inputs and outputs until just before the next one.
fn count_temporaries(recorder: &Recorder, device: u8, executable: usize, bytes: u64) {
    let kind = SiteKind { workspace: true, ..SiteKind::new(Layer::Jax, Memory::Device, Some(device)) };
    recorder.array_allocated(kind, executable as u64, bytes);
    recorder.array_freed(executable as u64);
}

fn free_if_donated(recorder: &Recorder, table: &Table, buffer: usize) {
    if table.is_deleted(buffer) {
        recorder.array_freed(buffer as u64);
    }
}

extern "C-unwind" fn creates<const SLOT: usize, const OUT: usize>(arguments: Arguments) -> Error {
    forward(SLOT, arguments, |recorder, table| add(recorder, table, arguments.get(OUT)))
}

extern "C-unwind" fn replaces<const SLOT: usize, const OUT: usize>(arguments: Arguments) -> Error {
    forward(SLOT, arguments, |recorder, table| {
        free_if_donated(recorder, table, arguments.get(SUBJECT));
        add(recorder, table, arguments.get(OUT));
    })
}

extern "C-unwind" fn frees<const SLOT: usize>(arguments: Arguments) -> Error {
    // The plug-in would wait for threads that a copy does not have.
    if sealed::is_copy() {
        sealed::note_free(arguments.get(SUBJECT) as u64);
        return 0;
    }
    recorder::if_started(|recorder| {
        PLUGIN.of(recorder).failed_buffers.remove(&arguments.get(SUBJECT));
        recorder.array_freed(arguments.get(SUBJECT) as u64);
    });
    forward(SLOT, arguments, |_, _| {})
}

extern "C-unwind" fn copy_to_host(arguments: Arguments) -> Error {
    recorder::if_started(|recorder| {
        recorder.used(|toucher| {
            toucher.handle(arguments.get(SUBJECT) as u64);
            toucher.copied();
        })
    });
    errors::returns::<{ slot::COPY_TO_HOST }>(arguments)
}

extern "C-unwind" fn is_deleted(arguments: Arguments) -> Error {
    thread::current().handle_asked_about.set(arguments.get(SUBJECT));
    TABLES.get().map_or(0, |(table, _)| table.call(slot::IS_DELETED, arguments))
}

extern "C-unwind" fn forget_executable(arguments: Arguments) -> Error {
    if sealed::is_copy() {
        return 0;
    }
    recorder::if_started(|recorder| PLUGIN.of(recorder).programs.remove(&arguments.get(SUBJECT)));
    forward(slot::LOADED_EXECUTABLE_DESTROY, arguments, |_, _| {})
}

extern "C-unwind" fn execute(arguments: Arguments) -> Error {
    let [executable, inputs, devices, input_count, outputs] = [SUBJECT, 4, 5, 6, 7].map(|field| arguments.get(field));
    // SAFETY: after a call that succeeded, each is a list for each device, of that many buffers.
    let buffers = move |lists: usize, count: usize| unsafe {
        let list = move |device: usize| *(lists as *const *const usize).add(device);
        (0..if lists == 0 { 0 } else { devices })
            .flat_map(move |device| (0..count).map(move |index| *list(device).add(index)))
    };
    forward(slot::EXECUTE, arguments, |recorder, table| {
        let programs = &PLUGIN.of(recorder).programs;
        let known = programs.get(&executable).map(|program| *program);
        let program = known.or_else(|| table.program(executable).inspect(|&it| _ = programs.insert(executable, it)));
        let Program { outputs: output_count, temporary_bytes } = program.unwrap_or_default();
        if temporary_bytes.is_none() {
            recorder.blind_spot("This JAX does not show a computation's temporaries, so the true peak is higher.");
        }
        buffers(inputs, input_count).for_each(|buffer| free_if_donated(recorder, table, buffer));
        let outputs = || buffers(outputs, output_count);
        // Running out is no error of this call: its outputs hold the error, and it is raised when one is read.
        let Some(failure) = outputs().next().and_then(|first| table.failure_of(first)) else {
            recorder.writer.count_computation();
            outputs().for_each(|buffer| add(recorder, table, buffer));
            if let Some(bytes @ 1..) = temporary_bytes {
                let devices = outputs().step_by(output_count.max(1)).filter_map(|buffer| table.device_of(buffer));
                devices.for_each(|device| count_temporaries(recorder, device, executable, bytes));
            }
            // The computation's kernels may run later, or inside a graph, so count its launch and its uses here.
            recorder.writer.add_launches(1);
            let all = buffers(inputs, input_count).chain(outputs());
            return recorder.used(|toucher| all.for_each(|buffer| toucher.handle(buffer as u64)));
        };
        let failed = &PLUGIN.of(recorder).failed_buffers;
        if !buffers(inputs, input_count).any(|input| failed.contains_key(&input)) {
            errors::note(recorder, &failure, temporary_bytes.map_or(During::Other, During::Running));
        }
        outputs().for_each(|buffer| _ = failed.insert(buffer, ()));
    })
}
