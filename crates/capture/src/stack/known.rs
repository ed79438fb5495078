//! Recognising a stack without unwinding it.
//!
//! Unwinding is a chain of lookups, each waiting for the one before. But a walk depends only on where it starts and on
//! the words that it reads. So those words are kept, and a stack that has the same ones is the same stack. At the first
//! word that differs, the value found there leads to the next candidate, which agrees up to that point.

use super::frame::{Registers, Rule};
use crate::sys::Memo;
use foldhash::fast::FixedState;
use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Further stacks are unwound each time.
const MAX_STACKS: usize = 8192;
const VALUE_BITS: u32 = crate::arch::ADDRESS_BITS;

/// One stack word: its position in the upper bits, and its value in the lower.
#[derive(Clone, Copy)]
struct Word(usize);

impl Word {
    fn new(position: usize, value: usize) -> Option<Self> {
        (position >> (usize::BITS - VALUE_BITS) == 0 && value >> VALUE_BITS == 0)
            .then_some(Self(position << VALUE_BITS | value))
    }

    #[inline]
    fn position(self) -> usize {
        self.0 >> VALUE_BITS
    }

    #[inline]
    fn value(self) -> usize {
        self.0 & ((1 << VALUE_BITS) - 1)
    }
}

struct Known {
    words: Box<[Word]>,
    hash: u64,
}

pub struct KnownStacks {
    /// From a lookup key to a position in `stacks`, plus one.
    candidates: Box<Memo>,
    /// Each is set by one thread only, so none ever waits.
    stacks: Box<[OnceLock<Known>]>,
    count: AtomicUsize,
}

/// Where an unknown stack belongs among the known ones.
pub struct Vacancy(u64);

impl Default for KnownStacks {
    fn default() -> Self {
        let stacks = (0..MAX_STACKS).map(|_| OnceLock::new()).collect();
        Self { candidates: Box::<Memo>::default(), stacks, count: AtomicUsize::new(0) }
    }
}

/// The words that a walk from `registers` depends on. None if it depends on a register too, or is stuck.
fn words_of(
    mut registers: Registers,
    read: impl Fn(usize) -> Option<usize>,
    rule_at: impl Fn(usize) -> Rule,
) -> Option<Vec<Word>> {
    let (start, words, saved_bp) = (registers.sp, RefCell::new(Vec::new()), Cell::new(None));
    let position = |address: usize| address.wrapping_sub(start) / 8;
    let mut recorded = super::NativeStack::EMPTY;
    while registers.pc != 0 && recorded.push(registers.pc) {
        let rule = rule_at(registers.pc);
        if rule == Rule::End {
            break;
        }
        // Most code uses the frame pointer for anything, so its saved value counts only if a rule turns out to need it.
        let (needs_bp, bp_read) = rule.use_of_frame_pointer()?;
        if needs_bp {
            words.borrow_mut().push(saved_bp.get()?);
        }
        let reads = Cell::new(0);
        registers = registers.caller(rule, |address| {
            let value = read(address)?;
            match Word::new(position(address), value) {
                word if Some(reads.replace(reads.get() + 1)) == bp_read => saved_bp.set(word),
                word => words.borrow_mut().push(word?),
            }
            Some(value)
        })?;
    }
    Some(words.into_inner())
}

impl KnownStacks {
    /// The hash of the stack, if it is known. `start` must decide the first frame's rule and the stack's extent.
    #[inline]
    pub fn recognise(&self, start: impl Hash, word_at: impl Fn(usize) -> Option<usize>) -> Result<u64, Vacancy> {
        let (mut key, mut agreed) = (FixedState::default().hash_one(start), 0);
        loop {
            let number = self.candidates.get(key).ok_or(Vacancy(key))?;
            let known = self.stacks.get(number as usize - 1).and_then(OnceLock::get).ok_or(Vacancy(key))?;
            let rest = known.words.get(agreed..).ok_or(Vacancy(key))?;
            let Some(index) = rest.iter().position(|word| word_at(word.position()) != Some(word.value())) else {
                return Ok(known.hash);
            };
            // Key on the candidate's number: a forgotten one is replaced by one with other words and successors.
            key = FixedState::default().hash_one((number, index, word_at(rest[index].position())));
            agreed += index + 1;
        }
    }

    #[cold]
    pub fn learn(
        &self,
        vacancy: Vacancy,
        hash: u64,
        registers: Registers,
        read: impl Fn(usize) -> Option<usize>,
        rule_at: impl Fn(usize) -> Rule,
    ) {
        if self.count.load(Relaxed) < MAX_STACKS
            && let Some(words) = words_of(registers, read, rule_at)
            && let number = self.count.fetch_add(1, Relaxed)
            && let Some(slot) = self.stacks.get(number)
        {
            let _ = slot.set(Known { words: words.into(), hash });
            self.candidates.insert(vacancy.0, number as u32 + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{KnownStacks, Registers, Rule};

    /// Frames of two words: a local, and the return address. The address 100 is the outermost frame's.
    fn hash_of(known: &KnownStacks, stack: &[usize], hash_if_new: u64) -> u64 {
        let rule_at = |pc| if pc == 99 { Rule::End } else { Rule::TWO_WORDS };
        known.recognise(0, |position| stack.get(position).copied()).unwrap_or_else(|vacancy| {
            let read = |address: usize| stack.get(address / 8).copied();
            let mut registers = Registers::default();
            registers.pc = 1;
            known.learn(vacancy, hash_if_new, registers, read, rule_at);
            hash_if_new
        })
    }

    #[test]
    fn stacks_are_told_apart_by_their_return_addresses_alone() {
        let known = KnownStacks::default();
        let stacks = [[7, 20, 7, 30, 7, 100], [7, 20, 7, 40, 7, 100], [7, 50, 7, 30, 7, 100]];
        assert_eq!([0, 1, 2].map(|index| hash_of(&known, &stacks[index], index as u64)), [0, 1, 2]);
        assert_eq!(stacks.map(|stack| hash_of(&known, &stack, 9)), [0, 1, 2]);
        assert_eq!(hash_of(&known, &[8, 20, 9, 40, 6, 100], 9), 1);
    }
}
