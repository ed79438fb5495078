//! What `gpuleak attach` and `gpuleak detach` call in the library, and what it answers.

use std::ffi::CStr;

/// The attach call. It takes `NAME=VALUE` settings, each ended by a zero, and one more zero after the last.
pub const ATTACH: &CStr = c"gpuleak_attach";
/// The detach call. It ignores its argument.
pub const DETACH: &CStr = c"gpuleak_detach";

/// How either call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It did what was asked.
    Done,
    /// The hooks are in place, and the recording starts at the first use of CUDA.
    AwaitsCuda,
    /// The process was started under gpuleak.
    Preloaded,
    /// Nothing changed: the process was attached already, or there was nothing to detach.
    Unchanged,
    /// Another such call is under way.
    Busy,
    /// No recording could be made, and the hooks were removed again.
    Failed,
}

impl Answer {
    /// The text that the attach or detach call returns for this answer.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Done => c"done",
            Self::AwaitsCuda => c"awaits-cuda",
            Self::Preloaded => c"preloaded",
            Self::Unchanged => c"unchanged",
            Self::Busy => c"busy",
            Self::Failed => c"failed",
        }
    }

    /// The reverse of [`Self::name`].
    pub fn named(name: &[u8]) -> Option<Self> {
        let all = [Self::Done, Self::AwaitsCuda, Self::Preloaded, Self::Unchanged, Self::Busy, Self::Failed];
        all.into_iter().find(|answer| answer.name().to_bytes() == name)
    }
}
