//! Reading and setting a stopped thread's registers.

use crate::ptrace::Registers;
use std::ffi::c_long;
use std::io;

/// The kernel's internal `ERESTART*` results, for a system call that is to be restarted.
const RESTART: std::ops::RangeInclusive<i64> = -516..=-512;
const RESTART_UNLESS_HANDLED: i64 = -514;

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

pub(super) fn is_interrupted(registers: Registers) -> bool {
    registers.number() >= 0 && RESTART.contains(&registers.result())
}

impl Position {
    pub fn of(_tid: i32, registers: Registers) -> io::Result<Self> {
        let (Registers(it), waits_in) = (registers, is_interrupted(registers).then(|| registers.number()));
        Ok(Self {
            code: it.rip,
            stack: it.rsp,
            control_block: it.fs_base,
            waits_in,
            is_computing: registers.number() < 0,
        })
    }
}

/// Registers that restart a call, such as `epoll_wait`, that the stop made fail. Not `close`, which has taken effect.
pub fn undo_interruption(registers: Registers) -> Option<Registers> {
    let has_failed = registers.number() >= 0 && registers.result() == -i64::from(libc::EINTR);
    (has_failed && registers.number() != libc::SYS_close).then(|| registers.with_result(RESTART_UNLESS_HANDLED))
}

/// The registers that call `function`. The frame starts with its return address.
pub fn calling(
    Registers(mut it): Registers,
    function: u64,
    arguments: &[u64],
    frame: u64,
    _restorer: u64,
) -> Registers {
    const TRAP_AND_DIRECTION: u64 = 0x500;
    let places = [&mut it.rdi, &mut it.rsi, &mut it.rdx, &mut it.rcx, &mut it.r8, &mut it.r9];
    places.into_iter().zip(arguments).for_each(|(place, &argument)| *place = argument);
    (it.rip, it.rsp, it.rax, it.eflags) = (function, frame, 0, it.eflags & !TRAP_AND_DIRECTION);
    Registers(it)
}

/// If the thread is entering `rt_sigreturn` through `frame`: registers that put it just before that call again.
pub fn park(mut registers: Registers, frame: u64, restorer: u64) -> Option<Registers> {
    registers.0.rip = restorer;
    (registers.number() == libc::SYS_rt_sigreturn && registers.0.rsp == frame + 8).then_some(registers)
}
