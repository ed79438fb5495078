//! How a process ended.

use super::Stack;
use serde::Serialize;

/// The ways a process can have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum How {
    /// With an exit status, or without one by `exec`.
    Exit,
    /// By a signal that gpuleak saw.
    Signal,
    /// With no recorded ending, as after `SIGKILL`.
    Killed,
    /// It has not ended yet.
    Running,
    /// It went on without gpuleak.
    Detached,
    /// The recording is from another machine, or a copy, and does not say.
    Unknown,
}

/// How a process ended.
#[derive(Debug, Serialize)]
pub struct Ending {
    /// The way in which it ended.
    pub how: How,
    /// The exit status.
    pub code: Option<u8>,
    /// The signal's number.
    pub signal: Option<u8>,
    /// After a crash, the crashing thread's stack.
    pub stack: Stack,
    /// The last sample of the host's memory.
    pub host_memory: Option<HostMemory>,
    /// When the process was last known to be alive.
    pub last_seen_unix_ms: u64,
    /// How long ago that was, if it may still be running elsewhere.
    pub age_seconds: Option<f64>,
}

impl Ending {
    /// Whether the process crashed or exited with an error. An outside signal does not count: servers are stopped so.
    pub fn is_failure(&self) -> bool {
        self.is_crash() || self.code.is_some_and(|code| code != 0)
    }

    /// Whether a fault ended it.
    pub fn is_crash(&self) -> bool {
        !self.stack.is_empty()
    }
}

/// The host's memory, against the tightest limit on the process.
#[derive(Debug, Serialize)]
pub struct HostMemory {
    /// In use under that limit.
    pub used_bytes: u64,
    /// The control group's limit, or the machine's memory.
    pub limit_bytes: u64,
    /// Whether nine tenths or more were in use.
    pub at_limit: bool,
}
