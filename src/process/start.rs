//! What happens when the library is loaded, which is next to nothing, and at the first use of CUDA.

use super::reporter::{self, Reporter};
use super::settings::Settings;
use super::stderr::say;
use super::{end, identity, signals, watcher};
use crate::recorder::{self, Recorder};
use gpuleak_recording::notes::Process;
use gpuleak_recording::write::Writer;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

/// The folder and time at which the program started. It may change directory before it uses CUDA.
static ORIGIN: OnceLock<(PathBuf, u64)> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let _errno = super::SavedErrno::new();
    origin();
    signals::look_up_real_functions();
    end::watch_for_exit();
    // SAFETY: the handler only stores to atomics.
    unsafe { libc::pthread_atfork(None, None, Some(recorder::forget_after_fork)) };
}

fn origin() -> &'static (PathBuf, u64) {
    ORIGIN.get_or_init(|| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        (std::env::current_dir().unwrap_or_default(), now.as_millis() as u64)
    })
}

/// The part of starting that calls the loader. Racing threads may each do it.
pub fn prepare() -> Option<reporter::Program> {
    let _ = crate::python::find();
    reporter::Program::locate(&origin().0)
}

fn create_in(folder: &Path, process: &Process) -> io::Result<Writer> {
    std::fs::create_dir_all(folder)?;
    let stem = identity::file_stem(process);
    let mut collisions = 0;
    loop {
        let suffix = if collisions == 0 { String::new() } else { format!("-{collisions}") };
        match Writer::create(&folder.join(format!("{stem}{suffix}.{}", gpuleak_recording::EXTENSION)), process.clone())
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && collisions < 100_000 => collisions += 1,
            result => return result,
        }
    }
}

/// This user's own folder under `parent`, where anyone could have planted a link.
fn private_folder_in(parent: &Path) -> io::Result<PathBuf> {
    // SAFETY: takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    let folder = parent.join(format!("gpuleak-{user}"));
    let _ = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    let metadata = folder.symlink_metadata()?;
    if metadata.is_dir() && metadata.uid() == user { Ok(folder) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

fn create_writer(folder: &Path, process: &Process) -> Option<Writer> {
    let error = match create_in(folder, process) {
        Ok(writer) => return Some(writer),
        Err(error) => error,
    };
    let parents = [origin().0.join(std::env::temp_dir()), "/tmp".into(), "/dev/shm".into()];
    let writer = parents.iter().find_map(|parent| create_in(&private_folder_in(parent).ok()?, process).ok());
    let instead = match writer.as_ref().and_then(|writer| writer.path().parent()) {
        Some(other) => format!("recording in {} instead", other.display()),
        None => "no temporary folder works either, so nothing is recorded".into(),
    };
    say(format_args!(
        "cannot write to {}: {error}; {instead}. Set GPULEAK_DIR to a writable folder.",
        folder.display()
    ));
    writer
}

/// Creates the recording. Other threads wait for this, so it must call neither loader nor driver.
pub fn create(program: Option<reporter::Program>) -> Option<(Recorder, Settings)> {
    std::panic::set_hook(Box::new(|fault| {
        say(format_args!("recording stopped by a fault in gpuleak; the program goes on. Please report this: {fault}"));
    }));
    let settings = Settings::from_environment();
    let (folder, started_unix_ms) = origin();
    let writer =
        create_writer(&folder.join(&settings.folder), &identity::describe(&settings, folder, *started_unix_ms))?;
    let reporter = program.and_then(|program| Reporter::new(program, writer.path()));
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
    recorder.holders.start();
    signals::stand_in(settings.request_signal);
    watcher::spawn(recorder);
}
