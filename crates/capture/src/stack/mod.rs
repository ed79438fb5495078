//! Native stacks. Python's are in [`crate::python`].

pub mod frame;
mod known;
mod probe;
pub mod rule;
pub mod unwind;

use crate::arch::without_signature;
use crate::sys::{Memo, fork, modules, thread};
use foldhash::fast::FixedState;
use frame::{Registers, Rule};
use known::KnownStacks;
use probe::Probe;
use std::hash::BuildHasher;
use unwind::Outcome;

pub const MAX_FRAMES: usize = 128;

/// The calling thread's frames, innermost first and without gpuleak's own. Each address lies inside a call.
pub struct NativeStack {
    addresses: [usize; MAX_FRAMES],
    length: usize,
}

impl NativeStack {
    pub const EMPTY: Self = Self { addresses: [0; MAX_FRAMES], length: 0 };

    pub fn addresses(&self) -> &[usize] {
        &self.addresses[..self.length]
    }

    /// Adds a frame, and says whether there is room for another.
    #[inline]
    fn push(&mut self, address: usize) -> bool {
        if !modules::own_range().contains(&address) {
            self.addresses[self.length] = address;
            self.length += 1;
        }
        self.length < MAX_FRAMES
    }
}

/// Unwinds by each module's call frame information, so frame pointers are not needed. Reading that takes
/// microseconds, so each address's rule is kept.
#[derive(Default)]
pub struct Unwinder {
    rules: Box<Memo>,
    known: KnownStacks,
}

impl Unwinder {
    #[inline]
    fn rule_at(&self, address: usize, unloads: u64) -> Rule {
        let hash = FixedState::default().hash_one((address, unloads));
        self.rules.get(hash).map_or_else(|| self.learn_rule(address, hash), Rule::unpack)
    }

    #[cold]
    fn learn_rule(&self, address: usize, hash: u64) -> Rule {
        let rule = rule::at(address);
        if let Some(packed) = rule.and_then(Rule::pack) {
            self.rules.insert(hash, packed);
        }
        // An address in no module is not remembered: a library may be loaded there later.
        rule.unwrap_or(Rule::End)
    }

    /// A hash of the caller's frames. It is valid only while no library is unloaded.
    #[inline(never)]
    pub fn fingerprint(&self) -> u64 {
        let (lowest, highest) = thread::current().stack_bounds.get().unwrap_or_default();
        let (registers, unloads) = (Registers::here(), modules::unloads());
        if !(lowest..highest).contains(&registers.sp) {
            return self.hash_by_unwinding();
        }
        // SAFETY: from the stack pointer to the top, the thread's own stack is mapped.
        let read = |address| unsafe { unwind::read_within(registers.sp..highest, address) }.map(without_signature);
        let start = (registers.sp, highest, unloads);
        self.known.recognise(start, |position| read(registers.sp + position * 8)).unwrap_or_else(|vacancy| {
            let hash = self.hash_by_unwinding();
            self.known.learn(vacancy, hash, registers, read, |address| self.rule_at(address, unloads));
            hash
        })
    }

    #[inline(never)]
    fn hash_by_unwinding(&self) -> u64 {
        let mut stack = NativeStack::EMPTY;
        self.capture(&mut stack);
        FixedState::default().hash_one(stack.addresses())
    }

    /// Fills `stack` with the caller's frames.
    pub fn capture(&self, stack: &mut NativeStack) {
        let (lowest, highest) = thread::current().stack_bounds.get().unwrap_or_default();
        let (registers, unloads) = (Registers::here(), modules::unloads());
        stack.length = 0;
        let rule_at = |address| self.rule_at(address, unloads);
        let (own, elsewhere) =
            (if (lowest..highest).contains(&registers.sp) { registers.sp..highest } else { 0..0 }, Probe::default());
        // SAFETY: from the stack pointer to the top, the thread's own stack is mapped.
        let read = |address| unsafe { unwind::read_within(own.clone(), address) }.or_else(|| elsewhere.read(address));
        if unwind::walk(registers, read, rule_at, |address| stack.push(address)) == Outcome::TooComplex {
            capture_slowly(stack);
        }
    }
}

/// For rules that need a DWARF interpreter. It trusts every word it reads, so it is the last resort.
#[cold]
fn capture_slowly(stack: &mut NativeStack) {
    let _no_fork = fork::HeldOff::new();
    stack.length = 0;
    // SAFETY: on Linux this calls libgcc's unwinder, which is thread-safe.
    unsafe { backtrace::trace_unsynchronized(|frame| !frame.ip().is_null() && stack.push(frame.ip() as usize - 1)) };
}
