//! A signal frame, laid out as in the kernel's `asm/sigcontext.h`. A thread restores itself from it by `rt_sigreturn`.

use crate::ptrace::{Registers, transfer};
use std::ffi::c_int;
use std::io;

/// The area below the stack pointer that a function may still be using.
const RED_ZONE_BYTES: u64 = 128;
/// The return address, `struct ucontext` and `siginfo_t`.
const FRAME_BYTES: u64 = 440;
/// Where `XSAVE` leaves room for the kernel's description, and where its own header has the features that are in use.
const DESCRIPTION_AT: usize = 464;
const FEATURES_AT: usize = 512;
const LEAST_STATE_BYTES: usize = 576;
const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
const EXTENDED_STATE: c_int = 0x202;
const MOST_STATE_BYTES: usize = 32 << 10;

pub struct Frame {
    /// The address of the frame's first word, which is the called function's return address.
    pub address: u64,
    pub bytes: Vec<u8>,
    registers: Registers,
    state: Vec<u8>,
}

/// Where a feature's part of the state ends.
fn end_of(feature: u32) -> usize {
    // SAFETY: every x86-64 processor has the instruction.
    #[allow(unused_unsafe)]
    let part = unsafe { std::arch::x86_64::__cpuid_count(0xd, feature) };
    (part.ebx + part.eax) as usize
}

/// The `XSAVE` state with the kernel's description added. It claims only features in use, or the kernel may refuse it.
fn described(state: &[u8]) -> Vec<u8> {
    let mut state = state.to_vec();
    state.resize(state.len().max(LEAST_STATE_BYTES) + 8, 0);
    let features = state[FEATURES_AT..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word)) | 3;
    let bytes = (2..64).filter(|feature| features >> feature & 1 != 0).map(end_of).fold(LEAST_STATE_BYTES, usize::max);
    let description = [MAGIC[0], bytes as u32 + 4, features as u32, (features >> 32) as u32, bytes as u32];
    state[DESCRIPTION_AT..][..20].copy_from_slice(description.map(u32::to_le_bytes).as_flattened());
    state[bytes..][..4].copy_from_slice(&MAGIC[1].to_le_bytes());
    state
}

impl Frame {
    /// A frame that restores `registers`. A system call that they are in the middle of is restarted.
    pub fn new(tid: i32, registers: Registers, mask: u64, restorer: u64) -> io::Result<Self> {
        /// `uc_flags`: the frame has the extended state, and a stack segment that is to be restored as it is.
        const FLAGS: u64 = 7;
        /// A `stack_t` with invalid flags, so that the kernel ignores it and keeps the thread's alternate signal stack.
        const NO_STACK: [u64; 3] = [0, (libc::SS_ONSTACK | libc::SS_DISABLE) as u64, 0];
        let mut saved = vec![0u8; MOST_STATE_BYTES];
        let state_bytes = transfer(libc::PTRACE_GETREGSET, tid, EXTENDED_STATE, &mut saved[..])?;
        saved.truncate(state_bytes);
        let it = if super::thread::is_interrupted(registers) { registers.rewound() } else { registers }.0;
        let state = described(&saved);
        let state_at = (it.rsp - RED_ZONE_BYTES - state.len() as u64) / 64 * 64;
        // A function is entered with a return address just below a multiple of 16.
        let address = (state_at - FRAME_BYTES) / 16 * 16 - 8;
        let words = [
            &[restorer, FLAGS, 0][..],
            &NO_STACK,
            &[it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15, it.rdi, it.rsi, it.rbp, it.rbx],
            &[it.rdx, it.rax, it.rcx, it.rsp, it.rip, it.eflags, it.cs | it.ss << 48, 0, 0, 0, 0, state_at],
            &[0; 8],
            &[mask],
        ];
        let mut bytes: Vec<_> = words.concat().into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.resize((state_at - address) as usize, 0);
        bytes.extend(state);
        Ok(Self { address, bytes, registers, state: saved })
    }

    /// Restores a parked thread directly instead of by the frame, so that the kernel resumes a wait with the time that
    /// is left. The frame remains the fallback until the registers are set, so they come last.
    pub fn restore(&mut self, tid: i32, restore_mask: impl FnOnce() -> io::Result<u64>) -> io::Result<()> {
        restore_mask()?;
        transfer(libc::PTRACE_SETREGSET, tid, EXTENDED_STATE, &mut self.state[..])?;
        self.registers.store(tid)
    }
}
