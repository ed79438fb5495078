//! The processes that this one descends from, as `/proc` shows them.

use gpuleak_linux::proc::{self, Environment, Stat};
use std::ffi::OsString;
use std::path::Path;

const MAX_ANCESTORS: usize = 32;

/// A process, as it was started.
pub struct Ancestor {
    pub stat: Stat,
    /// Its arguments, each ended by a zero.
    pub arguments: Vec<u8>,
    environment: Environment,
}

impl Ancestor {
    pub fn read(folder: &Path) -> Option<Self> {
        let arguments = std::fs::read(folder.join("cmdline")).unwrap_or_default();
        Some(Self { stat: Stat::read(folder)?, arguments, environment: Environment::read(folder) })
    }

    pub fn parent(&self) -> Option<Self> {
        Self::read(&proc::folder_of(self.stat.parent))
    }

    /// Whether it has rewritten its title: one word, followed by zeros. That may have overwritten the environment too.
    pub fn is_retitled(&self) -> bool {
        self.arguments.split(|&byte| byte == 0).skip(1).all(<[u8]>::is_empty) && self.arguments.ends_with(&[0, 0])
    }

    pub fn has_our_executable(&self) -> bool {
        let executable = |folder: &Path| folder.join("exe").read_link().ok();
        executable(&proc::folder_of(self.stat.pid)).is_some_and(|it| Some(it) == executable(proc::SELF.as_ref()))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.variable(name).map(String::from)
    }
}

/// This process and its ancestors, as far up as they were started with a preload that includes gpuleak.
pub fn under_gpuleak() -> Vec<Ancestor> {
    let is_watched = |parent: &Ancestor| {
        parent.variable("LD_PRELOAD").is_some_and(|list| list.contains("gpuleak"))
            || parent.is_retitled() && parent.has_our_executable()
    };
    std::iter::successors(Ancestor::read(proc::SELF.as_ref()), |child| child.parent().filter(is_watched))
        .take(MAX_ANCESTORS)
        .collect()
}

/// Names the namespace of this `kind`, such as `pid`, that the process is in.
pub fn namespace(kind: &str) -> Option<OsString> {
    std::fs::read_link(format!("/proc/self/ns/{kind}")).ok().map(Into::into)
}
