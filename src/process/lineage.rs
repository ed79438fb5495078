//! The processes that this one descends from, as `/proc` shows them.

use std::ffi::OsString;

const MAX_ANCESTORS: usize = 32;

/// A process, as it was started.
pub struct Forebear {
    pub pid: u32,
    pub parent_pid: u32,
    pub group: u32,
    /// In clock ticks since the machine started. It tells apart processes that had the same id.
    pub start_time: u64,
    environment: Vec<u8>,
}

impl Forebear {
    /// `name` is a process id, or `self`.
    pub fn read(name: impl std::fmt::Display) -> Option<Self> {
        let stat = String::from_utf8_lossy(&std::fs::read(format!("/proc/{name}/stat")).ok()?).into_owned();
        // The command's name, in brackets, may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        Some(Self {
            pid: stat.split(' ').next()?.parse().ok()?,
            parent_pid: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            start_time: fields.get(19)?.parse().ok()?,
            environment: std::fs::read(format!("/proc/{name}/environ")).unwrap_or_default(),
        })
    }

    /// A variable's value when the process was started.
    pub fn variable(&self, name: &str) -> Option<String> {
        let mut entries = self.environment.split(|&byte| byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        Some(String::from_utf8_lossy(value).into_owned())
    }
}

/// This process and its ancestors, as far up as they were started with a preload that includes gpuleak.
pub fn under_gpuleak() -> Vec<Forebear> {
    let is_watched = |parent: &Forebear| parent.variable("LD_PRELOAD").is_some_and(|list| list.contains("gpuleak"));
    std::iter::successors(Forebear::read("self"), |child| Forebear::read(child.parent_pid).filter(is_watched))
        .take(MAX_ANCESTORS)
        .collect()
}

/// Names the namespace of this `kind`, such as `pid`, that the process is in.
pub fn namespace(kind: &str) -> Option<OsString> {
    std::fs::read_link(format!("/proc/self/ns/{kind}")).ok().map(Into::into)
}
