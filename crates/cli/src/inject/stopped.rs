//! One thread of another process, stopped. It goes on when this is dropped, or when this process dies.

use crate::ptrace::Registers;
use gpuleak_linux::proc::{self, Stat};
use std::ffi::{c_int, c_uint};
use std::io;
use std::time::{Duration, Instant};

/// How long to wait for a stop. A thread in a long call to a driver or a file server does not stop.
const STOP_WITHIN: Duration = Duration::from_secs(5);

pub struct Stopped {
    pub tid: i32,
    /// The registers that the thread must have when it resumes.
    pub registers: Registers,
}

#[derive(PartialEq)]
enum Stop {
    Asked,
    AtSystemCall,
    /// The signal waits to be passed on.
    Signal(c_int),
    /// The whole process is being stopped.
    JobControl,
}

pub fn request(request: c_uint, tid: i32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the only requests with a pointer are those for the mask of signals, which give its size.
    if unsafe { libc::ptrace(request, tid, address, data) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn wait(tid: i32) -> io::Result<Stop> {
    let (began, mut status) = (Instant::now(), 0);
    // SAFETY: the status is valid for writes.
    while unsafe { libc::waitpid(tid, &mut status, libc::__WALL | libc::WNOHANG) } == 0 {
        if began.elapsed() > STOP_WITHIN {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "one of its threads does not respond"));
        }
        std::thread::sleep(Duration::from_micros(20));
    }
    match (libc::WIFSTOPPED(status), libc::WSTOPSIG(status), status >> 16) {
        (false, ..) => Err(io::Error::from_raw_os_error(libc::ESRCH)),
        (_, signal, _) if signal == libc::SIGTRAP | 0x80 => Ok(Stop::AtSystemCall),
        (_, signal, 0) => Ok(Stop::Signal(signal)),
        (_, libc::SIGTRAP, _) => Ok(Stop::Asked),
        _ => Ok(Stop::JobControl),
    }
}

pub fn is_alive(pid: u32, tid: i32) -> bool {
    Stat::read(&proc::folder_of(pid).join(format!("task/{tid}"))).is_some_and(|stat| !matches!(stat.state, 'Z' | 'X'))
}

impl Stopped {
    /// Stops the thread. None if a signal came first, which the thread then gets as usual.
    pub fn new(tid: i32) -> io::Result<Option<Self>> {
        // Without this option, a tracer that dies at a system call leaves the thread a SIGTRAP.
        request(libc::PTRACE_SEIZE, tid, 0, libc::PTRACE_O_TRACESYSGOOD as usize)?;
        request(libc::PTRACE_INTERRUPT, tid, 0, 0)?;
        match wait(tid)? {
            Stop::Asked => {}
            Stop::Signal(signal) => return request(libc::PTRACE_DETACH, tid, 0, signal as usize).map(|()| None),
            _ => return request(libc::PTRACE_DETACH, tid, 0, 0).map(|()| None),
        }
        let mut stopped = Self { tid, registers: Registers::of(tid)? };
        if let Some(undone) = super::arch::undo_interruption(stopped.registers) {
            stopped.registers = undone;
            undone.store(tid)?;
        }
        Ok(Some(stopped))
    }

    /// Lets it run up to the start or the end of a system call.
    pub fn run_to_system_call(&self) -> io::Result<Registers> {
        let mut signal = 0;
        loop {
            request(libc::PTRACE_SYSCALL, self.tid, 0, signal as usize)?;
            signal = match wait(self.tid)? {
                Stop::AtSystemCall => return Registers::of(self.tid),
                Stop::Signal(signal) => signal,
                // Ignore a job-control stop here: the kernel stops the thread again once it is detached.
                Stop::Asked | Stop::JobControl => 0,
            };
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = request(libc::PTRACE_DETACH, self.tid, 0, 0);
    }
}
