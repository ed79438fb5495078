//! All of gpuleak's assembly, for x86-64.

mod registers;
mod stacks;
mod trampolines;

pub use registers::{break_point, control_block, privileged_instruction, program_counter_and_stack};
pub use stacks::{Work, call_on_stack, clone_on_stack};
