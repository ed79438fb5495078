//! Frames, and the line that a stack is blamed on.

use super::Purpose;
use gpuleak_recording::engines::{Engine, Part};
use serde::Serialize;
use std::path::PathBuf;
use std::sync::Arc;

/// Frames, innermost first.
pub type Stack = Vec<Arc<Frame>>;

/// One frame. A Python frame has no module.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Frame {
    /// The source file.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// The function, demangled.
    pub function: Option<String>,
    /// The executable or library.
    pub module: Option<String>,
    /// The address in the module's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// Inlined into the next frame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// The source file's absolute path.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// Whose code it is.
    #[serde(skip)]
    pub origin: CodeOrigin,
    /// What the frame's file, function and module names imply.
    #[serde(skip)]
    pub tags: Tags,
}

/// What a frame's file, function and module names imply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tags {
    /// What it allocates memory for.
    pub purpose: Option<Purpose>,
    /// The well-known routine that it belongs to.
    pub routine: Option<Routine>,
    /// The vendor library that it is in.
    pub vendor_library: Option<&'static str>,
    /// The pool that it is in, if that has no adapter.
    pub unfollowed_pool: Option<&'static str>,
    /// The inference engine that the frame is in, and which part of the engine's memory it allocates.
    pub engine: Option<(&'static Engine, Option<Part>)>,
    /// It is in Numba's wrapper of the driver.
    pub is_numba_driver: bool,
    /// It only passes a call on from another language.
    pub is_binding: bool,
}

/// A routine of a popular library, whose use of memory has a remedy of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// An optimizer's step over all parameters at once.
    OptimizerStep,
    /// Appending to a key-value cache.
    KeyValueCache,
    /// Attention that makes the whole matrix of scores.
    EagerAttention,
    /// Trainer joining the outputs of its evaluation.
    GatheringLogits,
    /// A loss function.
    Loss,
    /// Gradient checkpointing.
    Checkpointing,
    /// Running or recording a CUDA graph for `torch.compile`.
    CompiledGraph,
    /// `torch.load`.
    Loading,
}

impl Frame {
    /// `module+offset`, for a native frame.
    pub fn address(&self) -> Option<String> {
        Some(format!("{}+{:#x}", self.module.as_ref()?.rsplit('/').next()?, self.offset?))
    }
}

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CodeOrigin {
    /// The user's.
    User,
    /// Python from `-c` or `exec`, which may be the user's.
    Unnamed,
    /// An installed package other than a framework.
    Library,
    /// CUDA's runtime or driver.
    Cuda,
    /// The Python interpreter's native code.
    Interpreter,
    /// A framework, the system, a vendor or a code generator.
    #[default]
    Other,
}

/// The line that a stack is blamed on. All `null` if there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// The source file.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// The function.
    pub function: Option<String>,
    /// For native code without line information, `module+offset`.
    pub address: Option<String>,
    /// The line's text, unless the file has changed since the run began.
    pub source: Option<String>,
    /// Whether the line is missing because the memory is from before gpuleak attached.
    #[serde(rename = "before_attaching", skip_serializing_if = "std::ops::Not::not")]
    pub is_before_attaching: bool,
}
