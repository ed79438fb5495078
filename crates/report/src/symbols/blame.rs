//! Which frame of a stack to blame.

use crate::model::{Author, Frame};
use std::sync::Arc;

fn is_python(frame: &Frame) -> bool {
    frame.module.is_none()
}

/// Where the frames beyond CUDA's own begin. A static runtime has nameless frames, but a named one is outermost.
fn beyond_cuda(stack: &[Arc<Frame>]) -> usize {
    let before_any_source = stack.iter().take_while(|frame| frame.author == Author::Cuda || frame.line.is_none());
    before_any_source
        .enumerate()
        .filter(|(_, frame)| frame.author == Author::Cuda)
        .last()
        .map_or(0, |(index, _)| index + 1)
}

/// The innermost line of the user's own code or, failing that, the most telling frame there is.
pub fn blamed(stack: &[Arc<Frame>]) -> Option<usize> {
    let choices: [fn(&Frame) -> bool; 6] = [
        |frame| frame.author == Author::User && frame.line.is_some(),
        |frame| frame.author == Author::Unnamed,
        |frame| frame.author == Author::Library && is_python(frame),
        is_python,
        |frame| frame.author == Author::User,
        |_| true,
    ];
    let first = beyond_cuda(stack);
    choices.iter().find_map(|fits| stack[first..].iter().position(|frame| fits(frame))).map(|index| first + index)
}

/// Whether the user's own code made this CUDA call, as opposed to a framework or library that it uses.
pub fn is_users_cuda_call(stack: &[Arc<Frame>]) -> bool {
    // Templates from headers, such as Thrust's, are compiled into their caller and do what it says.
    let is_template = |frame: &Frame| frame.author == Author::Library && !is_python(frame);
    let mut callers = stack[beyond_cuda(stack)..].iter().filter(|frame| !frame.signs.is_binding && !is_template(frame));
    let Some(caller) = callers.next() else { return false };
    // The inner functions of a static vendor library have no source either; its API function gives it away.
    let mut sourceless =
        callers.take_while(|frame| caller.line.is_none() && frame.line.is_none() && frame.module == caller.module);
    matches!(caller.author, Author::User | Author::Unnamed) && sourceless.all(|frame| frame.author != Author::Other)
}
