//! Finding the [`Rule`] at an address, in `.eh_frame`. Allocates nothing.

use super::frame::Rule;
use super::probe::Probe;
use crate::sys::modules::{self, Loaded};
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule, UnwindSection, Vendor};

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// Keeps gimli off the heap, and small enough for a 64 KiB thread stack.
struct OnStack;

impl gimli::UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); if IS_ARM { 24 } else { 20 }];
    type Stack = [gimli::UnwindTableRow<usize, Self>; 4];
}

/// The rule at `address`, or `None` if that is unknown code in no module.
#[inline(never)]
pub fn at(address: usize) -> Option<Rule> {
    // The address before a handler's return address may belong to any function, so the code there is looked at first.
    let probe = Probe::default();
    Rule::of_bare_code(address, |word| probe.read(word))
        .or_else(|| modules::with_module_at(address, |module| read_in(module, address as u64).unwrap_or(Rule::End)))
}

fn read_in(module: &Loaded, address: u64) -> Option<Rule> {
    let header = module.eh_frame_header()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
    let header = EhFrameHdr::new(header, LittleEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let (mut frames, bases) =
        (EhFrame::new(module.bytes_from(start as usize)?, LittleEndian), bases.set_eh_frame(start));
    // Only Arm's dialect has the instruction that marks a return address as signed.
    frames.set_vendor(if IS_ARM { Vendor::AArch64 } else { Vendor::Default });
    let entry = header.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() {
        return Some(Rule::Signal);
    }
    let mut context = gimli::UnwindContext::<usize, OnStack>::new_in();
    match entry.unwind_info_for_address(&frames, &bases, &mut context, address) {
        Ok(row) => Rule::of_row(row, &frames),
        Err(_) => Some(Rule::Complex),
    }
}
