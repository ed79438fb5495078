//! How to get from one frame to its caller's, boiled down from `.eh_frame`. Allocates nothing.

use crate::sys::modules::{self, Loaded};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule, UnwindSection, X86_64};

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

/// Keeps gimli off the heap, and small enough for a 64 KiB thread stack.
struct OnStack;

impl gimli::UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 20];
    type Stack = [gimli::UnwindTableRow<usize, Self>; 4];
}

const KIND_BITS: u32 = 3;
const SAVED_BP_BITS: u32 = 6;
const OFFSET_BITS: u32 = 16;

impl Rule {
    /// The rule at `address`, or `None` if that is in no module.
    #[inline(never)]
    pub fn read(address: usize) -> Option<Self> {
        modules::with_module_at(address, |module| Self::read_in(module, address as u64).unwrap_or(Self::End))
    }

    fn read_in(module: &Loaded, address: u64) -> Option<Self> {
        let header = module.eh_frame_header()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
        let header = EhFrameHdr::new(header, LittleEndian).parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let (frames, bases) =
            (EhFrame::new(module.bytes_from(start as usize)?, LittleEndian), bases.set_eh_frame(start));
        let entry = header.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok()?;
        if entry.is_signal_trampoline() {
            return Some(Self::Signal);
        }
        let mut context = gimli::UnwindContext::<usize, OnStack>::new_in();
        let Ok(row) = entry.unwind_info_for_address(&frames, &bases, &mut context, address) else {
            return Some(Self::Complex);
        };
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
                return Some(match *expression.get(&frames).ok()?.0.slice() {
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
