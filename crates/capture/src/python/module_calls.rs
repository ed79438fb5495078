//! Which of PyTorch's modules the calling thread is in. Only their addresses are read, which needs no GIL.

use super::Interpreter;
use super::frames::TAG_BITS;
use super::object::field;
use foldhash::fast::FixedState;
use std::hash::BuildHasher;

/// The modules' addresses. They are never followed, since the modules may be gone by the time that they are named.
#[derive(Clone, Copy, Default)]
pub struct ModuleCalls {
    pub innermost: usize,
    pub outermost: usize,
}

impl Interpreter {
    pub fn module_calls(&self) -> Option<ModuleCalls> {
        // From 2.1 a wrapper calls `_call_impl`, whose own `self` may be in a cell.
        let mut calls = [None::<ModuleCalls>; 2];
        for frame in self.frames() {
            let name = frame.function().units;
            if let Some(kind) = [&b"_wrapped_call_impl"[..], b"_call_impl"].iter().position(|&known| known == name) {
                // SAFETY: a frame has room for a first local. It has a value stack even if it has no variable.
                let module = unsafe { field::<usize>(frame.address(), self.layout.frame_locals) } & !TAG_BITS;
                calls[kind].get_or_insert(ModuleCalls { innermost: module, outermost: 0 }).outermost = module;
            }
        }
        calls[0].or(calls[1])
    }

    /// Whether the calling thread is in `Module._apply`, or in the few small functions that it calls for each tensor.
    pub fn is_moving_a_module(&self) -> bool {
        const NEAR_FRAMES: usize = 3;
        let is_a_modules =
            |file: &[u8]| [&b"/nn/modules/module.py"[..], b"/metric.py"].iter().any(|it| file.ends_with(it));
        self.frames()
            .take(NEAR_FRAMES)
            .any(|frame| frame.function().units == b"_apply" && is_a_modules(frame.file().units))
    }

    /// A hash of the frames around the outermost call of a module.
    pub fn module_caller(&self) -> u64 {
        self.frames().fold(0, |hash, frame| match frame.function().units.ends_with(b"_call_impl") {
            true => 0,
            false => FixedState::default().hash_one((hash, frame.fingerprint())),
        })
    }
}
