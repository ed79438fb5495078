//! The stops of every thread of the program and of its descendants. ptrace(2) has the protocol.

use super::answers::{Answer, Argument, Call, result_of};
use super::listing::{self, Listings};
use crate::overlay::files::Files;
use crate::ptrace::{Registers, Tracee};
use std::collections::HashMap;
use std::ffi::{c_int, c_uint};
use std::io;

/// Room for two paths.
const BUFFER_BYTES: u64 = 2 * (libc::PATH_MAX as u64 + 8);
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// What to do when the call that a thread is in returns.
#[derive(Clone, Copy)]
enum Pending {
    /// The call was turned into an `mmap` for the thread's buffer, and must be made again.
    Buffer,
    /// Its arguments were replaced, and the program expects its registers back.
    Restore,
    Listing,
}

#[derive(Default)]
struct Thread {
    /// Memory for replaced arguments. The stack will not do: a goroutine's has no room to spare.
    buffer: Option<u64>,
    /// What to do when the current call returns, and the registers at its start.
    pending: Option<(Pending, Registers)>,
    has_started_call: bool,
    has_requested: bool,
}

pub struct Tracer {
    pub files: Files,
    threads: HashMap<i32, Thread>,
    listings: Listings,
    /// Before Linux 4.8, and in gVisor, a call stops once more at its start after the filter's stop.
    stops_at_start: bool,
}

fn request(request: c_uint, tid: i32, data: usize) -> io::Result<()> {
    // SAFETY: the requests that come here take no pointer, or one to a local of the right type.
    if unsafe { libc::ptrace(request, tid, 0usize, data) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Thread {
    fn replace(&mut self, tracee: Tracee, start: Registers, arguments: Vec<(usize, Argument)>) -> io::Result<()> {
        let mut changed = start;
        let Some(mut free) = self.buffer else {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            for (position, value) in [0, BUFFER_BYTES, access as u64, kind as u64, u64::MAX, 0].into_iter().enumerate()
            {
                *changed.argument_mut(position) = value;
            }
            self.pending = Some((Pending::Buffer, start));
            return changed.store_as_call(tracee.0, libc::SYS_mmap);
        };
        for (position, argument) in arguments {
            *changed.argument_mut(position) = match argument {
                Argument::Number(number) => number,
                Argument::Bytes(bytes) if bytes.len() as u64 > BUFFER_BYTES / 2 => {
                    return Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG));
                }
                Argument::Bytes(bytes) => {
                    tracee.write(free, &bytes)?;
                    free += bytes.len() as u64;
                    free - bytes.len() as u64
                }
            };
        }
        self.pending = Some((Pending::Restore, start));
        changed.store(tracee.0)
    }
}

impl Tracer {
    pub fn new(files: Files) -> Self {
        Self { files, threads: HashMap::new(), listings: Listings::default(), stops_at_start: false }
    }

    /// Makes the calling thread the tracer of a child, and of all that it will start.
    pub fn seize(pid: i32) -> io::Result<()> {
        let descendants = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        let calls = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;
        request(libc::PTRACE_SEIZE, pid, (descendants | calls | libc::PTRACE_O_EXITKILL) as usize)
    }

    fn call_began(&mut self, tracee: Tracee) -> io::Result<()> {
        let (registers, thread) = (Registers::of(tracee.0)?, self.threads.entry(tracee.0).or_default());
        thread.has_started_call = false;
        let mut call = Call { files: &mut self.files, tracee, registers, has_requested: &mut thread.has_requested };
        let skip = |result| registers.with_result(result).store_as_call(tracee.0, -1);
        match call.answer() {
            Answer::Pass => Ok(()),
            Answer::Return(result) => skip(result),
            Answer::Replace(arguments) => {
                thread.replace(tracee, registers, arguments).or_else(|it| skip(result_of(&it)))
            }
            Answer::List => {
                thread.pending = Some((Pending::Listing, registers));
                Ok(())
            }
        }
    }

    fn call_stopped(&mut self, tracee: Tracee) -> io::Result<()> {
        let (now, thread) = (Registers::of(tracee.0)?, self.threads.entry(tracee.0).or_default());
        let Some((pending, start)) = thread.pending else { return Ok(()) };
        // Detect the extra stop on `mmap` or `getdents`: every kernel has both, and one precedes any replaced call.
        self.stops_at_start |= !matches!(pending, Pending::Restore) && now.is_at_start();
        if self.stops_at_start && !std::mem::replace(&mut thread.has_started_call, true) {
            return Ok(());
        }
        thread.pending = None;
        let after = match pending {
            Pending::Buffer if now.result() > 0 => {
                thread.buffer = Some(now.result() as u64);
                start.rewound()
            }
            Pending::Listing if now.result() >= 0 => {
                let [descriptor, buffer, room_bytes] = [0, 1, 2].map(|position| start.argument(position));
                let (descriptor, room_bytes) = (descriptor as i32, room_bytes as u32 as usize);
                let call = listing::Call { number: start.number(), descriptor, buffer, room_bytes };
                match self.listings.correct(&self.files, tracee, &call, now.result() as usize) {
                    Ok(bytes) => bytes.map_or(start.rewound(), |bytes| start.with_result(bytes as i64)),
                    Err(error) => start.with_result(result_of(&error)),
                }
            }
            _ => start.with_result(now.result()),
        };
        after.store(tracee.0)
    }

    fn has_executed(&mut self, tid: i32) -> io::Result<()> {
        let mut former_tid: libc::c_ulong = 0;
        self.threads.remove(&tid);
        request(libc::PTRACE_GETEVENTMSG, tid, &raw mut former_tid as usize)?;
        self.threads.remove(&(former_tid as i32));
        Ok(())
    }

    /// Deals with a status from `waitpid`, and lets the thread go on. Returns the signal that it is given, if any.
    pub fn handle(&mut self, tid: i32, status: c_int) -> Option<c_int> {
        if !libc::WIFSTOPPED(status) {
            self.threads.remove(&tid);
            return None;
        }
        let (tracee, event, signal) = (Tracee(tid), status >> 16, libc::WSTOPSIG(status));
        let given = (event == 0 && signal != SYSCALL_STOP).then_some(signal);
        let handled = match (event, signal) {
            (libc::PTRACE_EVENT_SECCOMP, _) => self.call_began(tracee),
            (libc::PTRACE_EVENT_EXEC, _) => self.has_executed(tid),
            (libc::PTRACE_EVENT_STOP, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => {
                return request(libc::PTRACE_LISTEN, tid, 0).ok().and(None);
            }
            (0, SYSCALL_STOP) => self.call_stopped(tracee),
            _ => Ok(()),
        };
        // If handling failed, kill the thread so that its call cannot go through. ESRCH means that it is gone already.
        if handled.is_err_and(|error| error.raw_os_error() != Some(libc::ESRCH)) {
            // SAFETY: takes no pointer.
            unsafe { libc::kill(tid, libc::SIGKILL) };
        }
        let is_pending = self.threads.get(&tid).is_some_and(|thread| thread.pending.is_some());
        let resume = if is_pending { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
        request(resume, tid, given.unwrap_or(0) as usize).ok().and(given)
    }
}
