//! A hash of the calling thread's Python frames. Every array pays for this loop, so it reads as little of each frame as
//! it can, takes that as it is, and never looks at a code object.

use super::frames::MAX_FRAMES;
use super::layout::{Layout, Position};
use super::object::field;
use super::{Interpreter, generations};
use crate::sys::thread::Thread;
use gpuleak_linux::hint::{prefetch, rarely};

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Takes `value` into the hash. It is a bijection in each argument, so stacks that differ in one frame never collide.
#[inline(always)]
fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(29) ^ value).wrapping_mul(MULTIPLIER)
}

/// Takes each frame into a hash, from `frame` outwards.
///
/// # Safety
/// `frame` must be a live frame of the calling thread, with its link to the previous one at the first of `offsets`. The
/// other is that of its instruction.
#[inline(always)]
unsafe fn hash_frames(thread: &Thread, mut frame: usize, offsets: [usize; 2], take: impl Fn(u64, usize) -> u64) -> u64 {
    let mut hash = (generations::epoch() + 1).wrapping_mul(MULTIPLIER);
    let last_frames = &thread.last_frames;
    // Each frame that counts may follow one of the interpreter's own.
    for depth in 0..2 * MAX_FRAMES + 2 {
        // Since the last array the frames have left the L1 cache, but most lie where they did. So they can be
        // prefetched in parallel, where following the links would wait for each in turn.
        let last = last_frames[depth % last_frames.len()].replace(frame);
        offsets.into_iter().for_each(|offset| prefetch(last.wrapping_add(offset)));
        // SAFETY: this thread is here, so its frames stand still.
        (hash, frame) = (take(hash, frame), unsafe { field(frame, offsets[0]) });
        if frame == 0 {
            break;
        }
    }
    hash
}

/// Hashes code objects too, for the Python versions whose instruction field does not identify the code.
///
/// # Safety
/// `innermost` must be a live frame of the calling thread, with this layout.
#[inline(never)]
unsafe fn hash_with_code(thread: &Thread, layout: &Layout, innermost: usize) -> u64 {
    let bits = if matches!(layout.position, Position::Index { .. }) { u32::MAX.into() } else { u64::MAX };
    let &Layout { frame_code, frame_instruction, frame_previous, .. } = layout;
    // SAFETY: as the caller promises.
    unsafe {
        hash_frames(thread, innermost, [frame_previous, frame_instruction], |hash, frame| {
            mix(mix(hash, field(frame, frame_code)), field::<u64>(frame, frame_instruction) & bits)
        })
    }
}

impl Interpreter {
    /// A hash of all that decides the calling thread's frames, if it has any, provided that each has had its
    /// [`super::frames::Frame::fingerprint`] taken.
    #[inline(always)]
    pub fn stack_fingerprint(&self, thread: &Thread) -> Option<u64> {
        let &Layout { frame_instruction, frame_previous, position, .. } = self.layout;
        // SAFETY: this thread is here, so its frames are live and stand still. The layout is this interpreter's.
        unsafe {
            let innermost = Some(self.innermost_of(self.own_state())).filter(|&frame| !rarely(frame == 0))?;
            if rarely(!matches!(position, Position::Pointer { .. })) {
                return Some(hash_with_code(thread, self.layout, innermost));
            }
            // The instruction pointer points into the code object, and so identifies that too.
            Some(hash_frames(thread, innermost, [frame_previous, frame_instruction], |hash, frame| {
                mix(hash, field(frame, frame_instruction))
            }))
        }
    }
}
