//! A stopped thread's registers, as syscall(2) lays them out.

use std::ffi::{c_int, c_long};
use std::io;

#[derive(Clone, Copy)]
pub struct Registers(pub libc::user_regs_struct);

/// Reads or writes one set of registers, and gives its size. `value` must be plain numbers.
pub fn transfer<T: ?Sized>(request: libc::c_uint, tid: i32, set: c_int, value: &mut T) -> io::Result<usize> {
    let mut buffer = libc::iovec { iov_len: size_of_val(value), iov_base: std::ptr::from_mut(value).cast() };
    // SAFETY: the kernel reads or writes at most the buffer's length, and every value here is plain numbers.
    let result = unsafe { libc::ptrace(request, tid, set as usize, &mut buffer) };
    if result == 0 { Ok(buffer.iov_len) } else { Err(io::Error::last_os_error()) }
}

impl Registers {
    pub fn of(tid: i32) -> io::Result<Self> {
        // SAFETY: they are plain numbers.
        let mut registers = Self(unsafe { std::mem::zeroed() });
        transfer(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS, &mut registers.0).map(|_| registers)
    }

    pub fn store(mut self, tid: i32) -> io::Result<()> {
        transfer(libc::PTRACE_SETREGSET, tid, libc::NT_PRSTATUS, &mut self.0).map(drop)
    }

    pub fn argument(mut self, position: usize) -> u64 {
        *self.argument_mut(position)
    }

    pub fn result(mut self) -> i64 {
        *self.result_mut() as i64
    }

    pub fn with_result(mut self, result: i64) -> Self {
        *self.result_mut() = result as u64;
        self
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub fn number(self) -> c_long {
        self.0.orig_rax as c_long
    }

    /// Stores the registers, and has the thread make system call `number` instead. With -1 it makes none.
    pub fn store_as_call(mut self, tid: i32, number: c_long) -> io::Result<()> {
        self.0.orig_rax = number as u64;
        self.store(tid)
    }

    pub fn argument_mut(&mut self, position: usize) -> &mut u64 {
        let it = &mut self.0;
        match position {
            0 => &mut it.rdi,
            1 => &mut it.rsi,
            2 => &mut it.rdx,
            3 => &mut it.r10,
            4 => &mut it.r8,
            _ => &mut it.r9,
        }
    }

    fn result_mut(&mut self) -> &mut u64 {
        &mut self.0.rax
    }

    /// From a call's start, the registers that make the thread begin that call again.
    pub fn rewound(mut self) -> Self {
        self.0.rip -= 2;
        self.0.rax = self.0.orig_rax;
        self
    }

    /// Whether the stop is at a call's entry, where the result reads `ENOSYS`. The kernel must implement the call.
    pub fn is_at_start(self) -> bool {
        self.result() == -i64::from(libc::ENOSYS)
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub fn number(self) -> c_long {
        self.0.regs[8] as c_long
    }

    /// Stores the registers, and has the thread make system call `number` instead. With -1 it makes none.
    pub fn store_as_call(self, tid: i32, number: c_long) -> io::Result<()> {
        const NT_ARM_SYSTEM_CALL: c_int = 0x404;
        self.store(tid)?;
        transfer(libc::PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &mut (number as c_int)).map(drop)
    }

    pub fn argument_mut(&mut self, position: usize) -> &mut u64 {
        &mut self.0.regs[position]
    }

    fn result_mut(&mut self) -> &mut u64 {
        &mut self.0.regs[0]
    }

    /// From a call's start, the registers that make the thread begin that call again.
    pub fn rewound(mut self) -> Self {
        self.0.pc -= 4;
        self
    }

    /// Whether a stop is at a call's start. The kernel shows that in `x7` for the length of the stop.
    pub fn is_at_start(self) -> bool {
        self.0.regs[7] == 0
    }
}
