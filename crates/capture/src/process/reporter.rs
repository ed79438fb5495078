//! Starting the reporter, which is this same library run as a program: `ld.so libgpuleak.so RECORDING OCCASION DELIVERY`.
//!
//! The watched process never diagnoses. Everything needed is prepared at the start, so a signal handler can do this.

use super::{background, stderr, truncation};
use crate::arch::Work;
use crate::recorder::{self, PerRecording, Recorder};
use crate::sys::descriptors::{self, OwnDescriptor, identity_by};
use crate::sys::helper::{self, Stack};
use crate::sys::{lookup, modules, signal_action};
use gpuleak_recording::request::{Delivery, Occasion};
use gpuleak_recording::write::Writer;
use std::ffi::{CString, OsStr, c_char, c_int};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::ptr::null;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

/// After this the program ends, and the reporter finishes by itself. Schedulers allow 30 s after SIGTERM.
const WAIT_AT_END: Duration = Duration::from_secs(15);
/// The reporter ends itself after this.
pub const LIFETIME: Duration = Duration::from_secs(300);
/// How long a reporter gets to die, before its helper is killed too and leaves it an orphan.
const TIME_TO_DIE: Duration = Duration::from_millis(150);
const KEPT_VARIABLES: [&str; 3] = ["LD_LIBRARY_PATH", "NO_COLOR", "TERM"];
/// The reporter's exit status when it found what it was started for.
pub const FOUND_STATUS: c_int = 23;
const LIBRARY_FD: c_int = 3;

/// This library, and the loader that can run it.
pub struct Program {
    loader: CString,
    path: CString,
    /// The library's file, kept open in case it is replaced during the run.
    file: OwnDescriptor,
}

pub struct Reporter {
    program: Program,
    recording: CString,
    delivery: CString,
    delivery_if_deleted: CString,
    /// Whether the recording is a local file, of which copies go to a shared folder.
    pub publishes: bool,
    environment: Vec<CString>,
}

/// What came of running the reporter.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// The reporter found the problem that it was started for.
    pub is_found: bool,
    /// It had no stderr to print on, or one that nobody reads.
    pub is_unheard: bool,
}

fn path_of(address: usize) -> Option<CString> {
    modules::with_module_at(address, |module| module.path.to_owned())
}

impl Program {
    /// Finds the library and the loader. A relative `LD_PRELOAD` is relative to `starting_folder`.
    pub fn locate(starting_folder: &Path) -> Option<Self> {
        let path = starting_folder.join(OsStr::from_bytes(path_of(modules::own_range().start)?.as_bytes()));
        let file = OwnDescriptor::new(File::open(&path).ok()?)?;
        Some(Self {
            // A function that only the loader defines. `AT_BASE` is 0 when the program was started through it.
            loader: path_of(lookup::global(c"_dl_allocate_tls")?)?,
            path: CString::new(path.into_os_string().into_vec()).ok()?,
            file,
        })
    }

    /// Whether the path now leads to another file. That may hang with a file server, so only a helper asks.
    fn is_replaced(&self) -> bool {
        // SAFETY: the pointers are valid.
        identity_by(|status| unsafe { libc::stat(self.path.as_ptr(), status) }) != Some(self.file.identity)
    }
}

/// Puts a helper's descriptors where the reporter expects them, and `/dev/null` in the standard places that remain.
fn arrange(stderr: Option<c_int>, library: Option<c_int>) {
    // SAFETY: the path is a C string, and the helper has its own table of descriptors.
    unsafe {
        // Either may lie in the other's place, so both move out of the way first.
        let out_of_the_way = |fd: c_int| {
            let copy = libc::syscall(libc::SYS_fcntl, fd, libc::F_DUPFD_CLOEXEC, LIBRARY_FD + 1) as c_int;
            descriptors::close(fd);
            copy
        };
        let (stderr, library) = (stderr.map(out_of_the_way), library.map(out_of_the_way));
        let nothing = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, c"/dev/null".as_ptr(), libc::O_RDWR) as c_int;
        libc::dup2(nothing, libc::STDIN_FILENO);
        libc::dup2(nothing, libc::STDOUT_FILENO);
        libc::dup2(stderr.unwrap_or(nothing), libc::STDERR_FILENO);
        library.map(|fd| libc::dup2(fd, LIBRARY_FD));
    }
}

/// A deleted recording is still mapped. Puts a copy on the helper's stdin, which the reporter inherits.
fn send_deleted_recording(writer: &Writer) -> Option<()> {
    // SAFETY: the name is a C string, and the helper has its own table of descriptors.
    unsafe {
        let copy = writer.is_deleted().then(|| libc::syscall(libc::SYS_memfd_create, c"gpuleak".as_ptr(), 0))? as c_int;
        writer.write_snapshot(copy).ok()?;
        (libc::lseek(copy, 0, libc::SEEK_SET) == 0 && libc::dup2(copy, libc::STDIN_FILENO) >= 0).then_some(())
    }
}

static REPORTER: PerRecording<Reporter> = PerRecording::new();

impl Reporter {
    /// The reporter for a recording, unless the library could not be found. Safe in a signal handler.
    pub fn of(recorder: &Recorder) -> Option<&'static Self> {
        REPORTER.get(recorder)
    }

    pub fn serve(self, recorder: &Recorder) {
        REPORTER.set(recorder, self);
    }

    pub fn new(program: Program, recording: &Path, delivery: &Delivery) -> Option<Self> {
        let kept = |name: &str| CString::new([name.as_bytes(), b"=", std::env::var_os(name)?.as_bytes()].concat()).ok();
        let environment = KEPT_VARIABLES.into_iter().filter_map(kept).collect();
        Some(Self {
            program,
            recording: CString::new(recording.as_os_str().as_bytes()).ok()?,
            delivery: CString::new(delivery.encode()).ok()?,
            delivery_if_deleted: CString::new(delivery.for_deleted_recording().encode()).ok()?,
            publishes: delivery.published_in.is_some(),
            environment,
        })
    }

    pub(super) fn close(&self) {
        self.program.file.close();
    }

    /// Runs the reporter for a process that is ending, and waits for a bounded time. Safe in a signal handler.
    pub fn run_at_end(&self, occasion: Occasion) {
        self.run_while(occasion, &AtomicI32::new(0), |_, elapsed| elapsed < WAIT_AT_END);
    }

    /// Runs the reporter while the program goes on. It is waited for to the end, since the program itself would
    /// inherit an orphan if it is PID 1 or a subreaper.
    pub fn run(&self, occasion: Occasion) -> Outcome {
        let (reporter, mut kill_at, mut seconds) = (AtomicI32::new(0), LIFETIME, 0);
        let may_go_on = |recorder: &Recorder, elapsed: Duration| {
            if std::mem::replace(&mut seconds, elapsed.as_secs()) != seconds && !truncation::has_lost(recorder) {
                recorder.writer.note_sign_of_life();
            }
            if background::is_called_off() {
                kill_at = kill_at.min(elapsed + background::GRACE);
            }
            if elapsed >= kill_at
                && let pid @ 1.. = reporter.swap(0, SeqCst)
            {
                // SAFETY: takes no pointers.
                unsafe { libc::kill(pid, libc::SIGKILL) };
            }
            elapsed < kill_at + TIME_TO_DIE
        };
        background::run(|| self.run_while(occasion, &reporter, may_go_on)).unwrap_or_default()
    }

    /// `reporter` holds the reporter's process id while it runs.
    fn run_while(
        &self,
        occasion: Occasion,
        reporter: &AtomicI32,
        mut may_go_on: impl FnMut(&Recorder, Duration) -> bool,
    ) -> Outcome {
        let recorder = recorder::for_signal_handler().filter(|it| !truncation::has_lost(it));
        let (Some(recorder), Some(stack)) = (recorder, Stack::new()) else { return Outcome::default() };
        let (stderr, library) = (occasion.may_print().then(stderr::find).flatten(), self.program.file.fd());
        let (status, has_stderr) = (AtomicI32::new(0), AtomicBool::new(false));
        // `exec` gives a process the usual exit signal back, so the reporter is the helper's child and not ours.
        let start_and_wait = || {
            // The program may have reused the descriptor's number for another file in the meantime.
            let checked = stderr.filter(|&fd| stderr::is_original(fd));
            stderr.filter(|_| checked.is_none()).into_iter().for_each(descriptors::close);
            has_stderr.store(checked.is_some(), SeqCst);
            let library = self.program.file.fd().filter(|_| self.program.is_replaced());
            arrange(checked, library);
            // The program may ignore SIGCHLD, which would discard the status.
            signal_action::set_handler(libc::SIGCHLD, libc::SIG_DFL);
            let (parent, is_deleted) = (helper::own_pid(), send_deleted_recording(&recorder.writer).is_some());
            let mut exec: Work = &mut || {
                if helper::die_with(parent) {
                    self.exec(occasion, library.is_some(), is_deleted);
                }
            };
            // SAFETY: with `CLONE_VFORK` the call returns only once the child has left our memory.
            if let Some(child) = unsafe { stack.start(libc::CLONE_VFORK | libc::SIGCHLD, &mut exec) } {
                reporter.store(child, SeqCst);
                status.store(helper::reap(child, 0).unwrap_or(0), SeqCst);
                reporter.store(0, SeqCst);
            }
        };
        helper::run_while(&[stderr, library], |elapsed| may_go_on(recorder, elapsed), start_and_wait);
        let status = status.load(SeqCst);
        // The alarm ends a reporter that has something to print and cannot.
        let was_stuck = libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGALRM;
        Outcome {
            is_found: was_stuck || libc::WEXITSTATUS(status) == FOUND_STATUS,
            is_unheard: was_stuck || !has_stderr.load(SeqCst),
        }
    }

    fn exec(&self, occasion: Occasion, is_library_replaced: bool, is_deleted: bool) {
        let loader = self.program.loader.as_ptr();
        let arguments = [
            loader,
            if is_library_replaced { c"/proc/self/fd/3" } else { &self.program.path }.as_ptr(),
            self.recording.as_ptr(),
            occasion.name().as_ptr(),
            if is_deleted { &self.delivery_if_deleted } else { &self.delivery }.as_ptr(),
            null(),
        ];
        let environment: [*const c_char; KEPT_VARIABLES.len() + 1] =
            std::array::from_fn(|index| self.environment.get(index).map_or(null(), |entry| entry.as_ptr()));
        // SAFETY: both lists hold C strings and end in null. A raw call, since other preloads hook `execve`.
        unsafe { libc::syscall(libc::SYS_execve, loader, arguments.as_ptr(), environment.as_ptr()) };
    }
}
