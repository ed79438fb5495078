//! Ways in which a program gets around the hooks. They cannot be prevented without changing it, so they are admitted.
//!
//! A hook that jumps never sees the result. So a load is only noted when it begins, and looked into later: at the next
//! `dlsym` or `dlclose`, every second while recording, and at exit.

use super::{dlsym, lookup, modules};
use crate::process::SavedErrno;
use crate::recorder::{self, Recorder};
use gpuleak_linux::proc;
use once_cell::race::{OnceBool, OnceBox};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// `RTLD_DEEPBIND`: the library prefers what it links to over what is preloaded.
    DeepBinding,
    /// `dlmopen`: nothing is preloaded there.
    Namespace,
    /// An earlier preload has a `dlsym` of its own, and may go straight to glibc's.
    EarlierDlsym,
}

/// A list that only grows, so that neither a fork nor a signal can leave it locked.
struct Suspect {
    name: String,
    way: Way,
    pid: u32,
    /// Kept, because the library may be unloaded before there is a recording.
    could_hide_calls: OnceBool,
    /// The process whose recording names it.
    admitted_by: AtomicU32,
    next: OnceBox<Suspect>,
}

static FIRST: OnceBox<Suspect> = OnceBox::new();
static HAS_NEWS: AtomicBool = AtomicBool::new(false);

fn suspects() -> impl Iterator<Item = &'static Suspect> {
    std::iter::successors(FIRST.get(), |suspect| suspect.next.get())
}

fn add(name: &str, way: Way) {
    extern "C" fn exiting() {
        check();
    }
    if FIRST.get().is_none() {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(exiting) };
    }
    let new = || {
        let (could_hide_calls, admitted_by, next) = Default::default();
        Box::new(Suspect { name: name.to_owned(), way, pid: std::process::id(), could_hide_calls, admitted_by, next })
    };
    let mut suspect = FIRST.get_or_init(new);
    while suspect.name != name || suspect.way != way {
        suspect = suspect.next.get_or_init(new);
    }
}

/// The driver itself, and NVIDIA's libraries beneath it. What they do is seen from above.
fn is_part_of_cuda(name: &str) -> bool {
    ["libcuda.so", "libnvidia-"].iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn before_loading(path: &CStr, way: Way, caller: usize) {
    let _errno = SavedErrno::new();
    let name = String::from_utf8_lossy(modules::file_name(path));
    let by_cuda = modules::with_module_at(caller, |module| is_part_of_cuda(&module.name())) == Some(true);
    // The flag does nothing to a library that is loaded already. Python's modules often share a file name.
    let is_same = |module: &modules::Loaded| module.path == path || modules::file_name(module.path) == path.to_bytes();
    let is_old = || modules::find_map(|module| is_same(module).then_some(())).is_some();
    if !(by_cuda || way == Way::DeepBinding && (is_part_of_cuda(&name) || is_old())) {
        add(&name, way);
        HAS_NEWS.store(true, Relaxed);
    }
}

/// Called when gpuleak is loaded.
pub fn note_earlier_dlsym() {
    let first = lookup::global(c"dlsym").filter(|first| !modules::own_range().contains(first));
    if let Some(name) = first.and_then(|first| modules::with_module_at(first, |module| module.name().into_owned()))
        && !lookup::is_loaded_late()
    {
        add(&name, Way::EarlierDlsym);
    }
}

fn is_loaded(name: &str) -> bool {
    modules::find_map(|module| (module.name() == name).then_some(())).is_some()
}

/// Whether the library, or one that came in with it, links to CUDA or could load it, as a static runtime does.
fn could_call_cuda(name: &str) -> bool {
    lookup::wait_for_loads();
    let mentions = |names: &[u8], part: &[u8]| names.windows(part.len()).any(|window| window == part);
    let mut family: Vec<Vec<u8>> = Vec::new();
    modules::find_map(|module| {
        let own_name = modules::file_name(module.path);
        let is_needed = || !own_name.is_empty() && family.iter().any(|names| mentions(names, own_name));
        let names = (module.name() == name || is_needed()).then(|| module.dynamic_names())??;
        family.push(names.to_vec());
        ["libcuda", "dlopen\0"].iter().any(|part| mentions(names, part.as_bytes())).then_some(())
    })
    .is_some()
}

/// The loader lists only our own namespace; the kernel lists them all.
fn is_driver_in_another_namespace() -> bool {
    let is_drivers_code = |it: &&proc::Mapping| it.is_code && it.path.to_string_lossy().contains("/libcuda.so");
    proc::mappings(proc::SELF).iter().filter(is_drivers_code).count() > loaded_drivers()
}

fn loaded_drivers() -> usize {
    modules::paths().iter().filter(|path| modules::file_name(path).starts_with(b"libcuda.so")).count()
}

impl Suspect {
    fn hides_calls(&self) -> bool {
        // An error is an answer that may still change.
        let find_out = || match self.way {
            Way::DeepBinding => is_loaded(&self.name).then(|| could_call_cuda(&self.name)).ok_or(()),
            Way::Namespace => is_driver_in_another_namespace().then_some(true).ok_or(()),
            Way::EarlierDlsym => (loaded_drivers() > 0).then(|| !dlsym::is_reached()).ok_or(()),
        };
        self.could_hide_calls.get_or_try_init(find_out) == Ok(true)
            && (self.way == Way::Namespace || loaded_drivers() > 0)
    }

    fn admit(&self, recorder: &Recorder) {
        let name = &self.name;
        recorder.blind_spot(match self.way {
            Way::DeepBinding => {
                format!("{name} was loaded with RTLD_DEEPBIND, which hides any CUDA calls that it makes.")
            }
            Way::Namespace => format!("{name} was loaded with dlmopen, which hides any CUDA calls that it makes."),
            Way::EarlierDlsym => {
                format!("{name} takes over dlsym, which hides most CUDA calls. Put gpuleak before it in LD_PRELOAD.")
            }
        });
        self.admitted_by.store(std::process::id(), Relaxed);
    }
}

/// Names in the recording each suspect that may be hiding CUDA calls.
pub fn check() {
    if FIRST.get().is_none() {
        return;
    }
    let (_errno, _uncancellable) = (SavedErrno::new(), gpuleak_linux::Uncancellable::new());
    let pid = std::process::id();
    for suspect in suspects().filter(|suspect| suspect.admitted_by.load(Relaxed) != pid && suspect.hides_calls()) {
        // All of its use of CUDA may be hidden, and silence would look like health. A forked child only inherits it.
        if let Some(recorder) = recorder::recording() {
            let _caught = crate::process::bus_errors::Caught::on(crate::thread::current());
            suspect.admit(recorder);
        } else if suspect.pid == pid {
            recorder::starting(|recorder| suspect.admit(recorder));
        }
    }
}

/// As [`check`], if a load has been noted since the last time. Otherwise it uses no heap and no thread-local.
pub(super) fn check_news() {
    if HAS_NEWS.load(Relaxed) && HAS_NEWS.swap(false, Relaxed) {
        check();
    }
}
