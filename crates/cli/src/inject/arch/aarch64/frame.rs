//! A signal frame, laid out as in the kernel's `asm/sigcontext.h`. A thread restores itself from it by `rt_sigreturn`.

use crate::ptrace::{Registers, transfer};
use std::io;

/// The magic number and size of `struct fpsimd_context`.
const VECTORS_HEADER: u64 = 0x4650_8001 | 528 << 32;
/// `siginfo_t`, `struct ucontext`, and the room that this has for further records.
const FRAME_BYTES: usize = 128 + 176 + 288 + 4096;

pub struct Frame {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Frame {
    /// A frame that restores `registers`.
    pub fn new(tid: i32, Registers(it): Registers, mask: u64, _restorer: u64) -> io::Result<Self> {
        /// A `stack_t` with invalid flags, so that the kernel ignores it and keeps the thread's alternate signal stack.
        const NO_STACK: [u64; 3] = [0, (libc::SS_ONSTACK | libc::SS_DISABLE) as u64, 0];
        // The vector registers, and then the status and control registers.
        let mut state = [0u64; 66];
        transfer(libc::PTRACE_GETREGSET, tid, libc::NT_PRFPREG, &mut state)?;
        let words = [
            &[0; 18][..],
            &NO_STACK,
            &[mask],
            &[0; 17],
            &it.regs,
            &[it.sp, it.pc, it.pstate, 0, VECTORS_HEADER, state[64]],
            &state[..64],
        ];
        let mut bytes: Vec<_> = words.concat().into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.resize(FRAME_BYTES, 0);
        Ok(Self { address: (it.sp - FRAME_BYTES as u64) / 16 * 16, bytes })
    }

    /// A parked thread returns through the frame by itself.
    pub fn restore(&mut self, _tid: i32, _restore_mask: impl FnOnce() -> io::Result<u64>) -> io::Result<()> {
        Ok(())
    }
}
