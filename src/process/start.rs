//! What happens when the library is loaded, which is next to nothing, and at the first use of CUDA.

use super::reporter::{self, Reporter};
use super::settings::Settings;
use super::stderr::{self, say};
use super::{end, exec, folder, fork, identity, signals, watcher};
use crate::loader::{find_object, lookup};
use crate::recorder::Recorder;
use gpuleak_linux::host;
use gpuleak_report::Delivery;
use std::path::PathBuf;
use std::sync::OnceLock;

/// The folder and time at which the program started. It may change directory before it uses CUDA.
static ORIGIN: OnceLock<(PathBuf, u64)> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let _errno = super::SavedErrno::new();
    crate::thread::fix_offset_if_preloaded();
    origin();
    super::signal_hooks::look_up_real_functions();
    super::mask_hooks::look_up_real_functions();
    exec::look_up_real_functions();
    find_object::look_up_real_function();
    stderr::remember();
    end::watch_for_exit();
    crate::loader::bypass::note_earlier_dlsym();
    fork::watch();
}

fn origin() -> &'static (PathBuf, u64) {
    ORIGIN.get_or_init(|| (std::env::current_dir().unwrap_or_default(), host::now_unix_ms()))
}

/// The part of starting that calls the loader. Racing threads may each do it.
pub fn prepare() -> Option<reporter::Program> {
    let _ = crate::python::find();
    crate::cuda::driver::pin();
    reporter::Program::locate(&origin().0)
}

/// Creates the recording. Other threads wait for this, so it must call neither loader nor driver.
pub fn create(program: Option<reporter::Program>) -> Option<(Recorder, Settings)> {
    // A child would inherit the lock on the panic hook, and the one that says that this process is running.
    let _no_fork = fork::HeldOff::new();
    std::panic::set_hook(Box::new(|fault| {
        say(format_args!("recording stopped by a fault in gpuleak; the program goes on. Please report this: {fault}"));
    }));
    let settings = Settings::from_environment();
    let (start, started_unix_ms) = origin();
    let process = identity::describe(&settings, start, *started_unix_ms);
    let (writer, published_in) = folder::create_recording(&settings, start, &process)?;
    let delivery = Delivery {
        published_in,
        is_quiet: settings.is_quiet,
        keeps_only_problems: settings.keeps_only_problems,
        is_deleted: false,
    };
    let reporter = program.and_then(|program| Reporter::new(program, writer.path(), &delivery));
    if reporter.is_none() {
        say(format_args!(
            "cannot find its own library, so no report will be printed. Run: gpuleak report {}",
            writer.path().display()
        ));
    }
    Some((Recorder::new(writer, reporter, settings.names_holders), settings))
}

/// Everything that can wait until other threads are recording.
pub fn activate(recorder: &'static Recorder, settings: &Settings) {
    end::reset_after_fork();
    recorder.find_python();
    crate::cuda::note_missed_calls(recorder);
    if lookup::is_loaded_late() {
        recorder.blind_spot(
            "gpuleak was loaded without LD_PRELOAD. That hides the context's and kernels' memory, CuPy, JAX, Numba, static CUDA runtimes, and the segments of PyTorch's expandable pool.",
        );
    }
    crate::loader::bypass::check();
    recorder.holders.start();
    signals::stand_in(settings.request_signal);
    crate::api::store_early_marks(recorder);
    watcher::spawn(recorder, settings.interval);
}
