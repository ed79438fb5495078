//! aarch64's frames. A call leaves its return address in the link register, which a function may sign, and saves
//! wherever it likes.

use crate::arch;
use gimli::{AArch64, CfaRule, EhFrame, EndianSlice, LittleEndian, RegisterRule, UnwindContextStorage, UnwindTableRow};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The outermost frame, or code without unwind information.
    End,
    /// The caller's stack pointer is `bytes` above `sp`, or above `x29` if `from_fp`. The return address is saved
    /// `link` bytes below it, and the caller's `x29` just below that if `saves_fp`.
    Call { from_fp: bool, bytes: usize, link: usize, saves_fp: bool },
    /// The return address is still in its register, and the caller's stack pointer is this far above `sp`.
    Leaf(usize),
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
    fp: usize,
    /// Known only in a frame that a signal interrupted.
    link: Option<usize>,
}

impl Registers {
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp) = arch::program_counter_and_stack();
        Self { pc, sp, fp, link: None }
    }

    /// The registers saved in the `ucontext_t` at `context`.
    pub fn in_context(context: usize, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let [pc, sp, fp] = arch::SAVED_REGISTERS;
        let link = Some(read(context + arch::SAVED_LINK)?);
        Some(Self { pc: read(context + pc)?, sp: read(context + sp)?, fp: read(context + fp)?, link })
    }

    #[inline]
    pub fn caller(self, rule: Rule, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let (sp, fp, link) = match rule {
            Rule::Call { from_fp, bytes, link, saves_fp } => {
                let sp =
                    Some(if from_fp { self.fp } else { self.sp }.wrapping_add(bytes)).filter(|&sp| sp > self.sp)?;
                let fp = if saves_fp { read(sp.wrapping_sub(link + 8))? } else { self.fp };
                (sp, fp, read(sp.wrapping_sub(link))?)
            }
            Rule::Leaf(bytes) => (self.sp.wrapping_add(bytes), self.fp, self.link?),
            Rule::Signal => return Self::in_context(self.sp + arch::SIGNAL_CONTEXT_OFFSET, read),
            Rule::End | Rule::Complex => return None,
        };
        Some(Self { pc: arch::without_signature(link).saturating_sub(1), sp, fp, link: None })
    }
}

const KIND_BITS: u32 = 3;
const FLAG_BITS: u32 = 2;
const LINK_BITS: u32 = 6;
const SIZE_BITS: u32 = 14;
const SAVES_FP: u32 = 1 << KIND_BITS;
/// GCC saves the return address near the bottom of a frame and LLVM near its top, so it is counted from the nearer end.
const LINK_IS_LOW: u32 = 2 << KIND_BITS;

impl Rule {
    /// For a function's first instruction.
    pub const JUST_CALLED: Self = Self::Leaf(0);

    /// For code that has no unwind information. The kernel gives none for the code that a handler returns to.
    pub fn of_bare_code(address: usize, read: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let instruction = |at: usize| Some((read(at & !7)? >> (at % 8 * 8)) as u32);
        let next = address.checked_add(1).filter(|next| next.is_multiple_of(4))?;
        ([instruction(next)?, instruction(next.wrapping_add(4))?] == arch::SIGNAL_RETURN).then_some(Self::Signal)
    }

    /// Whether unwinding this frame needs the frame pointer, and which read gives the caller's. None if it needs more.
    pub fn use_of_frame_pointer(self) -> Option<(bool, Option<usize>)> {
        match self {
            Self::Call { from_fp, saves_fp, .. } => Some((from_fp, saves_fp.then_some(0))),
            Self::End | Self::Leaf(_) | Self::Signal | Self::Complex => None,
        }
    }

    pub fn of_row(
        row: &UnwindTableRow<usize, impl UnwindContextStorage<usize>>,
        _frames: &EhFrame<EndianSlice<LittleEndian>>,
    ) -> Option<Self> {
        let below = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset @ ..0)) => Ok(Some(offset.unsigned_abs() as usize)),
            None | Some(RegisterRule::SameValue) => Ok(None),
            _ => Err(()),
        };
        if row.register(AArch64::X30) == Some(RegisterRule::Undefined) {
            return Some(Self::End);
        }
        let (from_fp, bytes) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: AArch64::SP, offset: offset @ 0.. } => (false, offset as usize),
            CfaRule::RegisterAndOffset { register: AArch64::X29, offset: offset @ 0.. } => (true, offset as usize),
            _ => return Some(Self::Complex),
        };
        Some(match (below(AArch64::X30), below(AArch64::X29)) {
            (Ok(None), Ok(None)) if !from_fp => Self::Leaf(bytes),
            (Ok(Some(link)), Ok(fp)) if fp.is_none_or(|fp| fp == link + 8) => {
                Self::Call { from_fp, bytes, link, saves_fp: fp.is_some() }
            }
            _ => Self::Complex,
        })
    }

    /// The rule in 25 bits, if it fits. Never 0.
    pub fn pack(self) -> Option<u32> {
        let units = |bytes: usize, unit: usize, bits: u32| {
            (bytes.is_multiple_of(unit) && bytes / unit < 1 << bits).then_some((bytes / unit) as u32)
        };
        let (kind, bytes, link) = match self {
            Self::Call { from_fp, bytes, link, saves_fp } => {
                let kind = (1 + u32::from(from_fp)) | if saves_fp { SAVES_FP } else { 0 };
                match units(link, 8, LINK_BITS) {
                    Some(link) => (kind, bytes, link),
                    None => (kind | LINK_IS_LOW, bytes, units(bytes.checked_sub(link)?, 8, LINK_BITS)?),
                }
            }
            Self::Leaf(bytes) => (3, bytes, 0),
            Self::Signal => (4, 0, 0),
            Self::Complex => (5, 0, 0),
            Self::End => (6, 0, 0),
        };
        Some(kind | (link | units(bytes, 16, SIZE_BITS)? << LINK_BITS) << (KIND_BITS + FLAG_BITS))
    }

    #[inline]
    pub fn unpack(packed: u32) -> Self {
        let numbers = (packed >> (KIND_BITS + FLAG_BITS)) as usize;
        let (bytes, link) = ((numbers >> LINK_BITS) * 16, (numbers & ((1 << LINK_BITS) - 1)) * 8);
        match packed & ((1 << KIND_BITS) - 1) {
            kind @ (1 | 2) => {
                let link = if packed & LINK_IS_LOW == 0 { link } else { bytes.wrapping_sub(link) };
                Self::Call { from_fp: kind == 2, bytes, link, saves_fp: packed & SAVES_FP != 0 }
            }
            3 => Self::Leaf(bytes),
            4 => Self::Signal,
            5 => Self::Complex,
            _ => Self::End,
        }
    }
}

#[cfg(test)]
impl Rule {
    /// A frame of two words: a local, and the return address.
    pub const TWO_WORDS: Self = Self::Call { from_fp: false, bytes: 16, link: 8, saves_fp: false };
}

#[cfg(test)]
mod tests {
    use super::Rule;

    #[test]
    fn a_rule_is_packed_exactly_or_not_at_all() {
        let call = |bytes, link| Rule::Call { from_fp: true, bytes, link, saves_fp: true };
        let largest = 16 * 0x3fff;
        let calls = [Rule::TWO_WORDS, call(largest, 8), call(largest, largest - 8 * 63)];
        for rule in [Rule::End, Rule::Signal, Rule::Complex, Rule::Leaf(32)].into_iter().chain(calls) {
            let packed = rule.pack().filter(|packed| (1..1 << 25).contains(packed));
            assert_eq!(packed.map(Rule::unpack), Some(rule));
        }
        for rule in [call(largest + 16, 8), call(24, 8), call(4096, 2048)] {
            assert_eq!(rule.pack(), None);
        }
    }
}
