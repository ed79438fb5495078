//! The calling thread's Python frames, without the GIL.
//!
//! They cannot change while that thread is inside a hook, and they keep their code objects and strings alive. Another
//! thread's frames are read only with the GIL.

use super::layout::{Layout, Position};
use super::object::{self, Text, field};
use super::{Interpreter, generations};
use gpuleak_linux::hint::rarely;
use std::ffi::CStr;
use std::hash::Hash;
use std::marker::PhantomData;

/// Deeper stacks lose their outermost frames.
pub const MAX_FRAMES: usize = 512;
/// From Python 3.14, the low bits of a reference in a frame are a tag that says that it holds no reference count.
pub(crate) const TAG_BITS: usize = 3;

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
    #[inline]
    pub(crate) fn own_state(&self) -> usize {
        // Shutdown frees the state of daemon threads that are still in native code.
        if rarely(!self.is_running()) { 0 } else { (self.this_thread_state)() }
    }

    /// The calling thread's frames, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        // SAFETY: this thread is here, and so is not running Python.
        unsafe { self.frames_of(self.own_state()) }
    }

    /// The frame behind a frame object.
    ///
    /// # Safety
    /// `object` must be one, and the GIL must be held.
    pub(crate) unsafe fn frame_in(&self, object: usize) -> Option<Frame> {
        // SAFETY: as the caller promises.
        unsafe { self.frame_at(self.layout.frame_in_object.map_or(object, |offset| field(object, offset))) }
    }

    /// # Safety
    /// `state` must be 0, or that of a thread which runs no Python while the frame is used.
    #[inline]
    pub(crate) unsafe fn innermost_of(&self, state: usize) -> usize {
        // SAFETY: each pointer is null or leads to the thread's live state or frames.
        let follow = |at: usize, offset| if rarely(at == 0) { 0 } else { unsafe { field(at, offset) } };
        let (in_state, in_c_frame) = self.layout.to_frame;
        let first = follow(state, in_state);
        in_c_frame.map_or(first, |offset| follow(first, offset))
    }

    /// # Safety
    /// As for [`Self::innermost_of`].
    pub(crate) unsafe fn frames_of(&self, state: usize) -> impl Iterator<Item = Frame> {
        let present = |frame: usize| (frame != 0).then_some(frame);
        // SAFETY: these are the thread's live frames.
        unsafe {
            let previous = move |&frame: &usize| present(field(frame, self.layout.frame_previous));
            let all = std::iter::successors(present(self.innermost_of(state)), previous);
            all.filter_map(|frame| self.frame_at(frame)).take(MAX_FRAMES)
        }
    }

    /// A frame's code object. The interpreter's own entry frames have none.
    ///
    /// # Safety
    /// `frame` must be live.
    unsafe fn code_of(&self, frame: usize) -> Option<usize> {
        let layout = self.layout;
        const OWNED_BY_INTERPRETER: u8 = 3;
        // SAFETY: as the caller promises.
        unsafe {
            if layout.frame_owner.is_some_and(|owner| field::<u8>(frame, owner) >= OWNED_BY_INTERPRETER) {
                return None;
            }
            let code = field::<usize>(frame, layout.frame_code) & !TAG_BITS;
            (code != 0 && field::<usize>(code, layout.object_header - 8) == self.code_type).then_some(code)
        }
    }

    /// # Safety
    /// `frame` must be live and not executing.
    unsafe fn frame_at(&self, frame: usize) -> Option<Frame> {
        let layout = self.layout;
        // SAFETY: the layout is this interpreter's, and the code object's type is checked before it is read.
        unsafe {
            let code = self.code_of(frame)?;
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
    pub(crate) fn address(&self) -> usize {
        self.address
    }

    pub(crate) fn code_address(&self) -> usize {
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

    /// The address of the first object of this class that one of the frame's variables has.
    pub fn variable_of_class(&self, class: &str) -> Option<usize> {
        let Layout { frame_locals, object_header, .. } = *self.layout;
        // SAFETY: the frame has a slot for each name, which is empty or keeps an object alive. A type's name follows
        // its header and size.
        unsafe {
            let count: usize = field(field(self.code, self.layout.code_variables()), object_header);
            let objects = (0..count).map(|index| field::<usize>(self.address, frame_locals + 8 * index) & !TAG_BITS);
            let class_of = |object| CStr::from_ptr(field(field(object, object_header - 8), object_header + 8));
            objects.filter(|&object| object != 0).find(|&object| class_of(object).to_bytes() == class.as_bytes())
        }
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

    /// Whether this is the shim frame of a constructor call, whose code object is in read-only memory.
    pub(crate) fn is_constructor_shim(&self) -> bool {
        self.file().units == b"__init__"
    }

    /// What decides the frame's file, function and line.
    pub fn fingerprint(&self) -> impl Hash {
        (self.code, generations::watch(self.code), self.offset_bytes)
    }
}
