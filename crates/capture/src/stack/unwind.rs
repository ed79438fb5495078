//! Walking a stack by [`Rule`]s.

use super::frame::{Registers, Rule};
use std::ops::Range;

#[derive(PartialEq)]
pub enum Outcome {
    Complete,
    /// A rule needs a DWARF interpreter.
    TooComplex,
    /// A rule led off the stack.
    Unreadable,
}

/// The word at `address`, if that is in `readable`.
///
/// # Safety
/// All of `readable` must be, or a fault must be harmless.
#[inline]
pub unsafe fn read_within(readable: Range<usize>, address: usize) -> Option<usize> {
    // SAFETY: the caller vouches for the range.
    (readable.contains(&address) && address.is_multiple_of(8)).then(|| unsafe { *(address as *const usize) })
}

/// Visits each frame's address until `visit` returns false.
#[inline]
pub fn walk(
    mut registers: Registers,
    read: impl Fn(usize) -> Option<usize>,
    mut rule_at: impl FnMut(usize) -> Rule,
    mut visit: impl FnMut(usize) -> bool,
) -> Outcome {
    while registers.pc != 0 && visit(registers.pc) {
        let rule = rule_at(registers.pc);
        match registers.caller(rule, &read) {
            Some(caller) => registers = caller,
            None if rule == Rule::End => break,
            None if rule == Rule::Complex => return Outcome::TooComplex,
            None => return Outcome::Unreadable,
        }
    }
    Outcome::Complete
}
