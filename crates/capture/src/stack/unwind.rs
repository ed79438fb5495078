//! Walking a stack by [`Rule`]s.

use super::rule::{Base, Rule};
use std::mem::offset_of;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Registers {
    /// Inside the instruction that the frame is executing: for a caller, one byte before the return address.
    pub pc: usize,
    pub sp: usize,
    pub bp: usize,
}

#[derive(PartialEq)]
pub enum Outcome {
    Complete,
    /// A rule needs a DWARF interpreter.
    TooComplex,
    /// A rule led off the stack.
    Unreadable,
}

impl Registers {
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, bp) = crate::arch::program_counter_and_stack();
        Self { pc, sp, bp }
    }

    /// Those saved in the `ucontext_t` at `context`.
    pub fn in_context(context: usize, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let saved =
            |register: i32| read(context + offset_of!(libc::ucontext_t, uc_mcontext.gregs) + register as usize * 8);
        Some(Self { pc: saved(libc::REG_RIP)?, sp: saved(libc::REG_RSP)?, bp: saved(libc::REG_RBP)? })
    }

    #[inline]
    pub(super) fn caller(self, rule: Rule, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let (sp, bp) = match rule {
            Rule::Call { base, saved_bp } => {
                let sp = match base {
                    Base::Sp(offset) => self.sp.wrapping_add(offset),
                    Base::Bp(offset) => self.bp.wrapping_add(offset),
                };
                (sp, saved_bp.map_or(Some(self.bp), |offset| read(sp.wrapping_sub(offset)))?)
            }
            Rule::Realigned(offset) => (read(self.bp.wrapping_sub(offset))?, read(self.bp)?),
            Rule::Signal => return Self::in_context(self.sp, read),
            Rule::End | Rule::Complex => return None,
        };
        (sp > self.sp).then_some(Self { pc: read(sp - 8)?.saturating_sub(1), sp, bp })
    }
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
