//! Reading and setting a stopped thread's registers.

use crate::ptrace::{Registers, Tracee, transfer};
use std::ffi::{c_int, c_long};
use std::io;

/// Where a stopped thread is.
pub struct Position {
    pub code: u64,
    pub stack: u64,
    /// The address of glibc's thread control block.
    pub control_block: u64,
    /// The system call that it will make or resume first.
    pub waits_in: Option<c_long>,
    /// It is in no system call, and the frame can restore all that it has.
    pub is_computing: bool,
}

impl Position {
    /// The kernel has already moved a waiting thread back to its `svc`. A computing one may use SVE, so is never taken.
    pub fn of(tid: i32, registers: Registers) -> io::Result<Self> {
        const THREAD_POINTER: c_int = 0x401;
        const SHADOW_STACK: c_int = 0x410;
        const SVC: [u8; 4] = [0x01, 0, 0, 0xd4];
        let (Registers(it), mut control_block, mut shadow_stack) = (registers, 0u64, [0u64; 3]);
        transfer(libc::PTRACE_GETREGSET, tid, THREAD_POINTER, &mut control_block)?;
        if transfer(libc::PTRACE_GETREGSET, tid, SHADOW_STACK, &mut shadow_stack).is_ok() && shadow_stack[0] & 1 != 0 {
            return Err(io::Error::other("its shadow stack would not survive that. Start it with gpuleak run"));
        }
        let waits_in = (Tracee(tid).read(it.pc, SVC.len())? == SVC).then(|| registers.number());
        Ok(Self { code: it.pc, stack: it.sp, control_block, waits_in, is_computing: false })
    }
}

/// Always `None`: a call that the stop made fail cannot be restarted, since its first argument is lost.
pub fn undo_interruption(_: Registers) -> Option<Registers> {
    None
}

/// The registers that call `function`, and return to `restorer` with the frame on top of the stack.
pub fn calling(Registers(mut it): Registers, function: u64, arguments: &[u64], frame: u64, restorer: u64) -> Registers {
    it.regs[..arguments.len()].copy_from_slice(arguments);
    (it.pc, it.sp, it.regs[30]) = (function, frame, restorer);
    Registers(it)
}

/// If the thread is entering `rt_sigreturn` through `frame`: registers that put it just before that call again.
pub fn park(mut registers: Registers, frame: u64, restorer: u64) -> Option<Registers> {
    registers.0.pc = restorer;
    (registers.number() == libc::SYS_rt_sigreturn && registers.0.sp == frame).then_some(registers)
}
