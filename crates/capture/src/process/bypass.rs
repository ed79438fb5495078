//! Ways in which a program gets around the hooks. Preventing them would change it, so they are reported as blind spots.

use crate::recorder::Recorder;
use crate::sys::lookup::{self, Dlsym};
use crate::sys::{GrowingList, modules};
use gpuleak_linux::proc;
use once_cell::race::OnceBool;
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

/// A library that may be getting around the hooks.
struct Bypass {
    name: String,
    way: Way,
    pid: u32,
    /// Cached, because the library may be unloaded before there is a recording.
    could_hide_calls: OnceBool,
    /// The process whose recording names it.
    admitted_by: AtomicU32,
}

static BYPASSES: GrowingList<Bypass> = GrowingList::new();
/// Set by gpuleak's `dlsym` hook.
pub static WAS_DLSYM_CALLED: AtomicBool = AtomicBool::new(false);

pub fn is_none_noted() -> bool {
    BYPASSES.is_empty()
}

pub fn note(name: &str, way: Way) {
    let (pid, is_same) = (std::process::id(), |known: &Bypass| known.name == name && known.way == way);
    BYPASSES.add(is_same, || Bypass {
        name: name.into(),
        way,
        pid,
        could_hide_calls: OnceBool::new(),
        admitted_by: 0.into(),
    });
}

/// Whether the program's calls reach gpuleak's `dlsym`, through any that comes before it.
fn is_dlsym_reached() -> bool {
    if !WAS_DLSYM_CALLED.load(Relaxed) {
        // SAFETY: anything named `dlsym` has that signature, and the name is a C string.
        lookup::global(c"dlsym")
            .map(|first| unsafe { std::mem::transmute::<usize, Dlsym>(first)(libc::RTLD_DEFAULT, c"malloc".as_ptr()) });
    }
    WAS_DLSYM_CALLED.load(Relaxed)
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

impl Bypass {
    fn hides_calls(&self) -> bool {
        // `Err` means not known yet, so it is not cached.
        let find_out = || match self.way {
            Way::DeepBinding => is_loaded(&self.name).then(|| could_call_cuda(&self.name)).ok_or(()),
            Way::Namespace => is_driver_in_another_namespace().then_some(true).ok_or(()),
            Way::EarlierDlsym => (loaded_drivers() > 0).then(|| !is_dlsym_reached()).ok_or(()),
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

fn unadmitted() -> impl Iterator<Item = &'static Bypass> {
    BYPASSES.iter().filter(|bypass| bypass.admitted_by.load(Relaxed) != std::process::id() && bypass.hides_calls())
}

/// Whether this process itself, not a parent before the fork, loaded an unreported library that may hide CUDA calls.
pub fn has_own_unadmitted() -> bool {
    unadmitted().any(|bypass| bypass.pid == std::process::id())
}

/// Notes a blind spot for each library that may be hiding CUDA calls.
pub fn admit_all(recorder: &Recorder) {
    unadmitted().for_each(|bypass| bypass.admit(recorder));
}
