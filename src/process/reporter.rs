//! Starting the reporter, which is this same library run as a program: `ld.so libgpuleak.so RECORDING OCCASION DELIVERY`.
//!
//! The watched process never diagnoses. Everything needed is prepared at the start, so a signal handler can do this.

use super::descriptors::{Kept, identity_by};
use super::{helper, stderr};
use crate::loader::{lookup, modules};
use crate::recorder;
use gpuleak_recording::write::Writer;
use gpuleak_report::{Delivery, Occasion};
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering};

/// After this the program goes on, or ends, and the reporter finishes by itself. Schedulers allow 30 s after SIGTERM.
const WAIT_MS: u32 = 15_000;
const KEPT_VARIABLES: [&str; 3] = ["LD_LIBRARY_PATH", "NO_COLOR", "TERM"];
/// The reporter's exit status when it found what it was started for.
pub const FOUND_STATUS: c_int = 23;
const LIBRARY_FD: c_int = 3;

/// This library, and the loader that can run it.
pub struct Program {
    loader: CString,
    path: CString,
    /// For when the file is replaced during the run.
    file: Kept,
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

fn path_of(address: usize) -> Option<CString> {
    modules::with_module_at(address, |module| module.path.to_owned())
}

impl Program {
    /// Finds them. A relative `LD_PRELOAD` is relative to `starting_folder`.
    pub fn locate(starting_folder: &Path) -> Option<Self> {
        let path = starting_folder.join(OsStr::from_bytes(path_of(modules::own_range().start)?.as_bytes()));
        let file = Kept::new(File::open(&path).ok()?)?;
        Some(Self {
            // A function that only the loader defines. `AT_BASE` is 0 when the program was started through it.
            loader: path_of(lookup::global(c"_dl_allocate_tls")?)?,
            path: CString::new(path.into_os_string().into_vec()).ok()?,
            file,
        })
    }

    /// A name for the file that was loaded. Changes the descriptors, so only for the helper.
    fn name_for_exec(&self) -> &CStr {
        // SAFETY: the pointers are valid, and the helper has its own table of descriptors.
        unsafe {
            let is_replaced = identity_by(|status| libc::stat(self.path.as_ptr(), status)) != Some(self.file.identity);
            let use_fd =
                self.file.fd().filter(|_| is_replaced).is_some_and(|fd| {
                    libc::dup2(fd, LIBRARY_FD) >= 0 && libc::fcntl(LIBRARY_FD, libc::F_SETFD, 0) == 0
                });
            // Otherwise the reporter would keep the program's GPU, sockets and stdout open.
            libc::syscall(libc::SYS_close_range, LIBRARY_FD + c_int::from(use_fd), c_int::MAX, 0);
            let nothing = libc::syscall(libc::SYS_open, c"/dev/null".as_ptr(), libc::O_RDWR) as c_int;
            libc::dup2(nothing, libc::STDIN_FILENO);
            libc::dup2(nothing, libc::STDOUT_FILENO);
            if !stderr::is_original() {
                libc::dup2(nothing, libc::STDERR_FILENO);
            }
            if use_fd { c"/proc/self/fd/3" } else { &self.path }
        }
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

impl Reporter {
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

    /// Runs the reporter, waits for it for a bounded time, and says whether it found what the occasion is about. Safe
    /// in a signal handler.
    pub fn run(&self, occasion: Occasion) -> bool {
        let Some(recorder) = recorder::for_signal_handler().filter(|it| !super::truncation::has_lost(it)) else {
            return false;
        };
        let found = AtomicBool::new(false);
        // `exec` gives a process the usual exit signal back, so the reporter is the helper's child and not ours.
        helper::run(WAIT_MS, || {
            // The program may ignore SIGCHLD, which would discard the status.
            super::signals::set_handler(libc::SIGCHLD, libc::SIG_DFL);
            let status = helper::clone_with(
                libc::CLONE_VFORK | libc::SIGCHLD,
                &mut || self.exec(&recorder.writer, occasion),
                |child| helper::reap(child, 0),
            );
            found.store(status.flatten() == Some(FOUND_STATUS), Ordering::Release);
        });
        found.load(Ordering::Acquire)
    }

    fn exec(&self, writer: &Writer, occasion: Occasion) {
        let loader = self.program.loader.as_ptr();
        let arguments = [
            loader,
            self.program.name_for_exec().as_ptr(),
            self.recording.as_ptr(),
            occasion.name().as_ptr(),
            if send_deleted_recording(writer).is_some() { &self.delivery_if_deleted } else { &self.delivery }.as_ptr(),
            null(),
        ];
        let environment: [*const c_char; KEPT_VARIABLES.len() + 1] =
            std::array::from_fn(|index| self.environment.get(index).map_or(null(), |entry| entry.as_ptr()));
        // SAFETY: both lists hold C strings and end in null. A raw call, since other preloads hook `execve`.
        unsafe { libc::syscall(libc::SYS_execve, loader, arguments.as_ptr(), environment.as_ptr()) };
    }
}
