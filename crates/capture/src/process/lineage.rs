//! The processes that this one descends from, as `/proc` shows them.

use gpuleak_linux::proc::{self, Environment, Stat};
use std::ffi::OsString;
use std::path::Path;

const MAX_ANCESTORS: usize = 32;

/// A process, as it was started.
pub struct Ancestor {
    pub stat: Stat,
    environment: Environment,
}

impl Ancestor {
    pub fn read(folder: &Path) -> Option<Self> {
        Some(Self { stat: Stat::read(folder)?, environment: Environment::read(folder) })
    }

    pub fn parent(&self) -> Option<Self> {
        Self::read(&proc::folder_of(self.stat.parent))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.variable(name).map(String::from)
    }
}

/// This process and its ancestors, as far up as they were started with a preload that includes gpuleak.
pub fn under_gpuleak() -> Vec<Ancestor> {
    let is_watched = |parent: &Ancestor| parent.variable("LD_PRELOAD").is_some_and(|list| list.contains("gpuleak"));
    std::iter::successors(Ancestor::read(proc::SELF.as_ref()), |child| child.parent().filter(is_watched))
        .take(MAX_ANCESTORS)
        .collect()
}

/// Names the namespace of this `kind`, such as `pid`, that the process is in.
pub fn namespace(kind: &str) -> Option<OsString> {
    std::fs::read_link(format!("/proc/self/ns/{kind}")).ok().map(Into::into)
}
