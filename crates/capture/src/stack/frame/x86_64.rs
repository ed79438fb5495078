//! x86-64's frames. A call pushes its return address.

use crate::arch;
use gimli::{CfaRule, EhFrame, EndianSlice, LittleEndian, RegisterRule, UnwindContextStorage, UnwindTableRow, X86_64};

/// Where the caller's stack pointer comes from. Offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    /// This far above `rsp`.
    Sp(usize),
    /// This far above `rbp`.
    Bp(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The outermost frame, or code without unwind information.
    End,
    /// The return address lies just below the caller's stack pointer, and its `rbp`, if saved, this many bytes below.
    Call { base: Base, saved_bp: Option<usize> },
    /// A function that realigned its stack: the caller's stack pointer is stored this many bytes below `rbp`.
    Realigned(usize),
    /// The kernel's frame around a signal handler.
    Signal,
    /// Needs a DWARF interpreter.
    Complex,
}

#[derive(Clone, Copy, Default)]
pub struct Registers {
    /// Inside the instruction that the frame is executing: for a caller, one byte before the return address.
    pub pc: usize,
    pub sp: usize,
    bp: usize,
}

impl Registers {
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, bp) = arch::program_counter_and_stack();
        Self { pc, sp, bp }
    }

    /// The registers saved in the `ucontext_t` at `context`.
    pub fn in_context(context: usize, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let [pc, sp, bp] = arch::SAVED_REGISTERS;
        Some(Self { pc: read(context + pc)?, sp: read(context + sp)?, bp: read(context + bp)? })
    }

    #[inline]
    pub fn caller(self, rule: Rule, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let (sp, bp) = match rule {
            Rule::Call { base, saved_bp } => {
                let sp = match base {
                    Base::Sp(offset) => self.sp.wrapping_add(offset),
                    Base::Bp(offset) => self.bp.wrapping_add(offset),
                };
                (sp, saved_bp.map_or(Some(self.bp), |offset| read(sp.wrapping_sub(offset)))?)
            }
            Rule::Realigned(offset) => (read(self.bp.wrapping_sub(offset))?, read(self.bp)?),
            Rule::Signal => return Self::in_context(self.sp + arch::SIGNAL_CONTEXT_OFFSET, read),
            Rule::End | Rule::Complex => return None,
        };
        (sp > self.sp).then_some(Self { pc: read(sp - 8)?.saturating_sub(1), sp, bp })
    }
}

const KIND_BITS: u32 = 3;
const SAVED_BP_BITS: u32 = 6;
const OFFSET_BITS: u32 = 16;

impl Rule {
    /// For a function's first instruction.
    pub const JUST_CALLED: Self = Self::Call { base: Base::Sp(8), saved_bp: None };

    /// For code that has no unwind information.
    pub fn of_bare_code(_address: usize, _read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        None
    }

    /// Whether unwinding this frame needs the frame pointer, and which read gives the caller's. None if it needs more.
    pub fn use_of_frame_pointer(self) -> Option<(bool, Option<usize>)> {
        match self {
            Self::Call { base, saved_bp } => Some((matches!(base, Base::Bp(_)), saved_bp.map(|_| 0))),
            Self::Realigned(_) => Some((true, Some(1))),
            Self::End | Self::Signal | Self::Complex => None,
        }
    }

    pub fn of_row(
        row: &UnwindTableRow<usize, impl UnwindContextStorage<usize>>,
        frames: &EhFrame<EndianSlice<LittleEndian>>,
    ) -> Option<Self> {
        match row.register(X86_64::RA) {
            Some(RegisterRule::Offset(-8)) => {}
            None | Some(RegisterRule::Undefined) => return Some(Self::End),
            _ => return Some(Self::Complex),
        }
        let base = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset: offset @ 0.. } => Base::Sp(offset as usize),
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset: offset @ 0.. } => Base::Bp(offset as usize),
            CfaRule::Expression(expression) => {
                // DW_OP_breg6 with a small negative offset, then DW_OP_deref.
                return Some(match *expression.get(frames).ok()?.0.slice() {
                    [0x76, offset @ 0x40..=0x7f, 0x06] => Self::Realigned(0x80 - usize::from(offset)),
                    _ => Self::Complex,
                });
            }
            CfaRule::RegisterAndOffset { .. } => return Some(Self::Complex),
        };
        Some(match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset @ ..0)) => {
                Self::Call { base, saved_bp: Some(offset.unsigned_abs() as usize) }
            }
            None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => Self::Call { base, saved_bp: None },
            _ => Self::Complex,
        })
    }

    /// The rule in 25 bits, if it fits. Never 0.
    pub fn pack(self) -> Option<u32> {
        let words =
            |bytes: usize, bits: u32| (bytes.is_multiple_of(8) && bytes / 8 < 1 << bits).then_some(bytes as u32 / 8);
        let (kind, offset, saved_bp) = match self {
            Self::Call { base: Base::Sp(offset), saved_bp } => (1, offset, saved_bp),
            Self::Call { base: Base::Bp(offset), saved_bp } => (2, offset, saved_bp),
            Self::Realigned(offset) => (3, offset, None),
            Self::Signal => (4, 0, None),
            Self::Complex => (5, 0, None),
            Self::End => (6, 0, None),
        };
        let (offset, saved_bp) = (words(offset, OFFSET_BITS)?, words(saved_bp.unwrap_or(0), SAVED_BP_BITS)?);
        Some(kind | saved_bp << KIND_BITS | offset << (KIND_BITS + SAVED_BP_BITS))
    }

    #[inline]
    pub fn unpack(packed: u32) -> Self {
        let offset = (packed >> (KIND_BITS + SAVED_BP_BITS)) as usize * 8;
        let saved_bp =
            Some((packed >> KIND_BITS & ((1 << SAVED_BP_BITS) - 1)) as usize * 8).filter(|&bytes| bytes != 0);
        match packed & ((1 << KIND_BITS) - 1) {
            1 => Self::Call { base: Base::Sp(offset), saved_bp },
            2 => Self::Call { base: Base::Bp(offset), saved_bp },
            3 => Self::Realigned(offset),
            4 => Self::Signal,
            5 => Self::Complex,
            _ => Self::End,
        }
    }
}

#[cfg(test)]
impl Rule {
    /// A frame of two words: a local, and the return address.
    pub const TWO_WORDS: Self = Self::Call { base: Base::Sp(16), saved_bp: None };
}

#[cfg(test)]
mod tests {
    use super::{Base, Rule};

    #[test]
    fn a_rule_is_packed_exactly_or_not_at_all() {
        let call = |base, saved_bp| Rule::Call { base, saved_bp };
        let largest = call(Base::Bp(8 * 0xffff), Some(8 * 63));
        for rule in [Rule::End, Rule::Signal, Rule::Complex, Rule::Realigned(8), call(Base::Sp(8), None), largest] {
            let packed = rule.pack().filter(|packed| (1..1 << 25).contains(packed));
            assert_eq!(packed.map(Rule::unpack), Some(rule));
        }
        for rule in [call(Base::Sp(8 << 16), None), call(Base::Sp(12), None), call(Base::Sp(8), Some(8 * 64))] {
            assert_eq!(rule.pack(), None);
        }
    }
}
