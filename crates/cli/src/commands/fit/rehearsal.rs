//! One run of the program, as the command sees it. The program itself is the child of a [`keeper`].

use super::keeper::{self, Event, Stop};
use crate::overlay::Scratch;
use anyhow::{Result, bail};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};

const INTERRUPTS: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// How long an interrupted command waits for the program to end. After that the keeper finishes the job alone.
const INTERRUPTED_WAIT_MS: i32 = 700;

/// The command's end of the keeper's socket, while there is a keeper.
static SOCKET: AtomicI32 = AtomicI32::new(-1);

pub struct Rehearsal {
    pub keeper: u32,
    socket: UnixStream,
    events: Receiver<Event>,
    status: Option<ExitStatus>,
}

extern "C" fn on_interrupt(signal: i32) {
    let mut socket = libc::pollfd { fd: SOCKET.load(Relaxed), events: 0, revents: 0 };
    // SAFETY: all of these are safe in a signal handler, and the pointer is to a local.
    unsafe {
        if libc::shutdown(socket.fd, libc::SHUT_WR) == 0 {
            libc::poll(&mut socket, 1, INTERRUPTED_WAIT_MS);
        }
        // A shell loop stops only if the command dies of the signal. A container's PID 1 cannot, so it exits instead.
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        libc::_exit(128 + signal);
    }
}

fn catch_interrupts() {
    for signal in INTERRUPTS {
        // SAFETY: the handler is safe there. A signal that was ignored, as under `nohup`, stays so.
        unsafe {
            if libc::signal(signal, on_interrupt as *const () as usize) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

impl Rehearsal {
    /// Forks the keeper, which starts the program. The calling process must have no other thread.
    pub fn start(command: Command, scratch: Scratch, is_in_place: bool) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // SAFETY: there is no other thread, so the child may do anything.
        let keeper = match unsafe { libc::fork() } {
            0 => {
                drop(socket);
                keeper::run(command, scratch, is_in_place, theirs)
            }
            pid => u32::try_from(pid).map_err(|_| io::Error::last_os_error()).inspect_err(|_| scratch.remove())?,
        };
        drop(theirs);
        SOCKET.store(socket.as_raw_fd(), Relaxed);
        catch_interrupts();
        let ((sender, events), lines) = (mpsc::channel(), BufReader::new(socket.try_clone()?).lines());
        std::thread::spawn(move || {
            // Block signals here so that the handler runs on the main thread, which would otherwise go on to report.
            // SAFETY: the set is a local, which is filled before it is used.
            unsafe {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
            }
            lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()).try_for_each(|event| sender.send(event))
        });
        Ok(Self { keeper, socket, events, status: None })
    }

    /// How the program ended, once it has. It waits for that for up to `patience`.
    pub fn status(&mut self, patience: std::time::Duration) -> Result<Option<ExitStatus>> {
        match self.events.recv_timeout(patience) {
            Ok(Event::Ended(status)) => self.status = Some(ExitStatus::from_raw(status)),
            Ok(Event::Failed(message)) => bail!(message),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(_) => bail!("cannot tell: gpuleak's helper process was killed, and the program with it. Try again"),
        }
        Ok(self.status)
    }

    /// Has the keeper end the program. Downloads complete by `keep_until_unix_ms` are kept for later rehearsals.
    pub fn stop(mut self, keep_until_unix_ms: Option<u64>) {
        let line = serde_json::to_string(&Stop { keep_until_unix_ms }).unwrap_or_default();
        let _ = writeln!(self.socket, "{line}");
        self.events.iter().for_each(drop);
    }
}

impl Drop for Rehearsal {
    /// Returns once the program and all that it wrote are gone.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        // SAFETY: the status may be null.
        unsafe { libc::waitpid(self.keeper as i32, std::ptr::null_mut(), 0) };
        SOCKET.store(-1, Relaxed);
    }
}
