//! Whether a framework that is taking memory still calls the functions that its adapter hooks.

use gpuleak_capture::hook::Entry;
use gpuleak_capture::recorder::Recorder;
use gpuleak_capture::sys::modules;
use once_cell::race::OnceBool;
use std::ops::Range;

/// The modules that a native stack passes through, innermost first.
pub struct Callers(Vec<Caller>);

pub struct Caller {
    pub path: String,
    pub range: Range<usize>,
}

impl Caller {
    /// Whether its file name starts with `prefix`.
    pub fn is_named(&self, prefix: &str) -> bool {
        self.path.rsplit('/').next().is_some_and(|name| name.starts_with(prefix))
    }
}

impl Callers {
    pub fn of(stack: &[usize]) -> Self {
        let describe =
            |module: &modules::Loaded| Caller { path: module.path.to_string_lossy().into(), range: module.range() };
        let mut callers = Vec::<Caller>::new();
        for &address in stack {
            if !callers.iter().any(|known| known.range.contains(&address)) {
                callers.extend(modules::with_module_at(address, describe));
            }
        }
        Self(callers)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Caller> {
        self.0.iter()
    }

    /// Whether the file name of any starts with `prefix`.
    pub fn include(&self, prefix: &str) -> bool {
        self.iter().any(|caller| caller.is_named(prefix))
    }
}

/// Something that an adapter sees only if a framework calls one of some hooks.
pub struct Need {
    /// File name prefixes of the libraries that would call the hooks. The executable may call them too.
    libraries: &'static [&'static str],
    hooks: &'static [&'static Entry],
    /// The blind spot to report if no library calls them.
    loss: &'static str,
    is_met: OnceBool,
}

impl Need {
    pub const fn new(libraries: &'static [&'static str], hooks: &'static [&'static Entry], loss: &'static str) -> Self {
        Self { libraries, hooks, loss, is_met: OnceBool::new() }
    }

    /// A hook is reached only by a call that the loader binds, so a function that was renamed, hidden or inlined has no
    /// relocation. Nothing is needed of libraries that are not loaded.
    pub fn is_met(&self) -> bool {
        let find_out = || {
            let names: Vec<_> = self.hooks.iter().map(|hook| hook.symbol).collect();
            let mut is_loaded = false;
            let caller = modules::find_map(|module| {
                let is_library = self.libraries.iter().any(|prefix| module.is_named(prefix));
                is_loaded |= is_library;
                ((is_library || module.path.is_empty()) && module.links_to(&names)).then_some(())
            });
            is_loaded.then_some(caller.is_some()).ok_or(())
        };
        self.is_met.get_or_try_init(find_out) != Ok(false)
    }

    pub fn note_if_unmet(&self, recorder: &Recorder) {
        if !self.is_met() {
            recorder.blind_spot(self.loss);
        }
    }
}
