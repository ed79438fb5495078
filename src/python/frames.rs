//! The calling thread's Python frames, without the GIL.
//!
//! They cannot change while that thread is inside a hook, and they keep their code objects and strings alive. Another
//! thread's frames are read only with the GIL.

use super::Interpreter;
use super::layout::{Layout, Position};
use super::object::{self, Text, field};
use std::hash::Hasher;
use std::marker::PhantomData;

/// Deeper stacks lose their outermost frames.
pub const MAX_FRAMES: usize = 512;

/// One frame. Use it only inside the hook that took it.
#[derive(Clone, Copy)]
pub struct Frame {
    layout: &'static Layout,
    address: usize,
    code: usize,
    offset_bytes: usize,
    this_thread_only: PhantomData<*const ()>,
}

impl Interpreter {
    /// The calling thread's frames, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        // Shutdown frees the state of daemon threads that are still in native code.
        let state = if self.is_running() { (self.this_thread_state)() } else { 0 };
        // SAFETY: this thread is here, and so is not running Python.
        unsafe { self.frames_of(state) }
    }

    /// The frame behind a frame object.
    ///
    /// # Safety
    /// `object` must be one, and the GIL must be held.
    pub(super) unsafe fn frame_in(&self, object: usize) -> Option<Frame> {
        // SAFETY: as the caller promises.
        unsafe { self.frame_at(self.layout.frame_in_object.map_or(object, |offset| field(object, offset))) }
    }

    /// # Safety
    /// `state` must be 0, or that of a thread which runs no Python while the frames are used.
    #[inline]
    pub(super) unsafe fn frames_of(&self, state: usize) -> impl Iterator<Item = Frame> {
        // SAFETY: each pointer is null or leads to the thread's live state or frames.
        let follow =
            |address: usize, offset: usize| Some(unsafe { field::<usize>(address, offset) }).filter(|&next| next != 0);
        let innermost =
            (state != 0).then(|| self.layout.to_frame.iter().try_fold(state, |at, &offset| follow(at, offset)));
        std::iter::successors(innermost.flatten(), move |&frame| follow(frame, self.layout.frame_previous))
            // SAFETY: these are the thread's live frames.
            .filter_map(|frame| unsafe { self.frame_at(frame) })
            .take(MAX_FRAMES)
    }

    /// # Safety
    /// `frame` must be live and not executing.
    #[inline]
    unsafe fn frame_at(&self, frame: usize) -> Option<Frame> {
        const OWNED_BY_INTERPRETER: u8 = 3;
        const TAG_BITS: usize = 3;
        let layout = self.layout;
        // SAFETY: the layout is this interpreter's, and the code object's type is checked before it is read.
        unsafe {
            if layout.frame_owner.is_some_and(|owner| field::<u8>(frame, owner) >= OWNED_BY_INTERPRETER) {
                return None;
            }
            let code = field::<usize>(frame, layout.frame_code) & !TAG_BITS;
            if code == 0 || field::<usize>(code, layout.object_header - 8) != self.code_type {
                return None;
            }
            let pointer = || field::<usize>(frame, layout.frame_instruction);
            let offset_bytes = match layout.position {
                Position::Index { unit_bytes } => {
                    field::<i32>(frame, layout.frame_instruction).max(0) as usize * unit_bytes
                }
                Position::Pointer { bytecode } => pointer().saturating_sub(code + bytecode),
                Position::PointerIntoCopy { copies, index } => {
                    // The shim of a constructor call is static, and has no copies.
                    let copies = Some(field::<usize>(code, copies)).filter(|&copies| copies != 0)?;
                    pointer().saturating_sub(field(copies, 8 + 8 * field::<i32>(frame, index).max(0) as usize))
                }
            };
            Some(Frame { layout, address: frame, code, offset_bytes, this_thread_only: PhantomData })
        }
    }
}

impl Frame {
    pub(super) fn address(&self) -> usize {
        self.address
    }

    pub(super) fn code_address(&self) -> usize {
        self.code
    }

    pub fn file(&self) -> Text<'_> {
        // SAFETY: the frame keeps its code object alive, and that its file name.
        unsafe { Text::of(self.layout, field(self.code, self.layout.code_file)) }
    }

    pub fn function(&self) -> Text<'_> {
        // SAFETY: as for the file name.
        unsafe { Text::of(self.layout, field(self.code, self.layout.code_name)) }
    }

    fn line_table(&self) -> (i32, &[u8]) {
        // SAFETY: as for the file name.
        unsafe {
            (
                field(self.code, self.layout.code_first_line),
                object::bytes(self.layout, field(self.code, self.layout.code_lines)),
            )
        }
    }

    /// The line, or 0 if the instruction has none. `None` for a frame that Python hides: from 3.13, a constructor call
    /// can add one. Slow, so ask once for each fingerprint.
    pub fn line(&self) -> Option<u32> {
        let (first_line, table) = self.line_table();
        let line = self.layout.line_format.line_at(table, first_line, self.offset_bytes);
        line.or((!self.is_constructor_shim()).then_some(0))
    }

    /// Its code object is in read-only memory.
    pub(super) fn is_constructor_shim(&self) -> bool {
        self.file().units == b"__init__"
    }

    /// Hashes what decides the frame's file, function and line.
    #[inline]
    pub fn fingerprint(&self, hasher: &mut impl Hasher) {
        let version = match self.layout.code_version {
            // SAFETY: the frame keeps its code object alive.
            Some(version) => unsafe { field::<u32>(self.code, version) },
            None => super::generations::of(self.code),
        };
        hasher.write_usize(self.code);
        hasher.write_u64(u64::from(version) << 32 | self.offset_bytes as u64);
    }
}
