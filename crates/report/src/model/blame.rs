//! Which frame of a stack to blame.

use super::{CodeOrigin, Frame};
use std::sync::Arc;

fn is_python(frame: &Frame) -> bool {
    frame.module.is_none()
}

/// The index of the first frame past CUDA's own. A static runtime has nameless frames, but its outermost has a name.
fn beyond_cuda(stack: &[Arc<Frame>]) -> usize {
    let before_any_source = stack.iter().take_while(|frame| frame.origin == CodeOrigin::Cuda || frame.line.is_none());
    before_any_source
        .enumerate()
        .filter(|(_, frame)| frame.origin == CodeOrigin::Cuda)
        .last()
        .map_or(0, |(index, _)| index + 1)
}

/// The index of the frame to blame: the user's innermost line or, failing that, the most informative frame.
pub fn blamed(stack: &[Arc<Frame>]) -> Option<usize> {
    let choices: [fn(&Frame) -> bool; 7] = [
        |frame| frame.origin == CodeOrigin::User && frame.line.is_some(),
        |frame| frame.origin == CodeOrigin::Unnamed,
        |frame| frame.origin == CodeOrigin::Library && is_python(frame),
        is_python,
        |frame| frame.tags.purpose.is_some(),
        |frame| frame.origin == CodeOrigin::User,
        |_| true,
    ];
    let first = beyond_cuda(stack);
    choices.iter().find_map(|fits| stack[first..].iter().position(|frame| fits(frame))).map(|index| first + index)
}

/// Whether the user's own code made this CUDA call, as opposed to a framework or library that it uses.
pub fn is_users_cuda_call(stack: &[Arc<Frame>]) -> bool {
    // Templates from headers, such as Thrust's, are compiled into their caller and do what it says.
    let is_template = |frame: &Frame| frame.origin == CodeOrigin::Library && !is_python(frame);
    let mut callers = stack[beyond_cuda(stack)..].iter().filter(|frame| !frame.tags.is_binding && !is_template(frame));
    let Some(caller) = callers.next() else { return false };
    // The inner functions of a static vendor library have no source either; its API function gives it away.
    let mut sourceless =
        callers.take_while(|frame| caller.line.is_none() && frame.line.is_none() && frame.module == caller.module);
    matches!(caller.origin, CodeOrigin::User | CodeOrigin::Unnamed)
        && sourceless.all(|frame| frame.origin != CodeOrigin::Other)
}
