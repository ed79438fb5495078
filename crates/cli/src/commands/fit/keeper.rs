//! The process between the command and the program. It traces the program, ends it, and removes what it wrote.
//!
//! Its descendants are exactly what the rehearsal started, whatever children the command inherited from a shell. It outlives
//! a command that is killed, which it learns of when their socket closes.

use super::family::{self, Family};
use crate::commands::run;
use crate::overlay::{Files, Filter, Scratch, Tracer};
use anyhow::{Context, Result, anyhow};
use gpuleak_recording::notes::FitRequest;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

/// From the keeper to the command.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The program's status, from `waitpid`.
    Ended(i32),
    Failed(String),
}

/// From the command to the keeper.
#[derive(Serialize, Deserialize)]
pub struct Stop {
    pub keep_until_unix_ms: Option<u64>,
}

/// A process that is stuck in the kernel is not waited for longer than this.
const KILL_WAIT: Duration = Duration::from_secs(60);
/// How long the tracer polls after a stop. Stops come in bursts, and waking it takes longer than serving one.
const STAYS_AWAKE: Duration = Duration::from_micros(200);

fn tell(mut socket: &UnixStream, event: &Event) {
    let _ = socket.write_all((serde_json::to_string(event).unwrap_or_default() + "\n").as_bytes());
}

fn cannot_protect(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "cannot keep the program from changing your files: {cause}. That takes seccomp and ptrace on one's own children, \
         which a debugger, an emulator or kernel.yama.ptrace_scope above 1 forbids. Where its writes do no harm, as in a \
         copy of your folder, add --in-place"
    )
}

/// Becomes the program, once `go` has a byte.
fn become_program(command: &mut Command, filter: Option<&Filter>, mut go: io::PipeReader) -> Result<()> {
    // SAFETY: neither call takes a pointer. Python turns only a SIGINT that is not ignored into an exception.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::signal(libc::SIGINT, libc::SIG_DFL);
    }
    if go.read(&mut [0])? == 1 {
        filter.map_or(Ok(()), Filter::apply).map_err(cannot_protect)?;
        let error = command.exec();
        return Err(run::cannot_run(command, &error));
    }
    Ok(())
}

fn exit(status: i32) -> ! {
    // SAFETY: takes no pointer. A forked process must not run the command's exit handlers.
    unsafe { libc::_exit(status) }
}

/// Forks the program, which waits for a byte on the pipe that is returned.
fn fork_program(mut command: Command, filter: Option<&Filter>, socket: &UnixStream) -> Result<(i32, io::PipeWriter)> {
    let (reader, go) = io::pipe()?;
    // SAFETY: there is no other thread, and the other calls take no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()).context("cannot start the program"),
            0 => {
                drop(go);
                if let Err(error) = become_program(&mut command, filter, reader) {
                    tell(socket, &Event::Failed(format!("{error:#}")));
                }
                exit(2)
            }
            pid => {
                // The program stays in the terminal's group. The keeper must survive signals to that group or the job.
                libc::setpgid(0, 0);
                for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGTTOU] {
                    libc::signal(signal, libc::SIG_IGN);
                }
                Ok((pid, go))
            }
        }
    }
}

/// Serves the program and its descendants until none is left.
fn follow(pid: i32, tracer: &mut Tracer, family: &Family, socket: &UnixStream) {
    let mut served = Instant::now();
    loop {
        let (mut status, hurry) = (0, if served.elapsed() < STAYS_AWAKE { libc::WNOHANG } else { 0 });
        // SAFETY: the pointer is to a local.
        match unsafe { libc::waitpid(-1, &mut status, libc::__WALL | hurry) } {
            0 => {
                std::thread::yield_now();
                continue;
            }
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            -1 => return,
            tid if tid == pid && !libc::WIFSTOPPED(status) => tell(socket, &Event::Ended(status)),
            tid if tracer.handle(tid, status) == Some(libc::SIGINT) => family.note_interrupted(tid),
            _ => {}
        }
        served = Instant::now();
    }
}

fn keep(command: Command, scratch: Scratch, is_in_place: bool, socket: &UnixStream) -> Result<()> {
    let running = FitRequest::running_file(scratch.folder());
    let started =
        (!is_in_place).then(Filter::new).transpose().and_then(|it| fork_program(command, it.as_ref(), socket));
    let (pid, mut go) = started.inspect_err(|_| scratch.remove())?;
    let (files, family, (done, files_when_done)) = (Files::new(scratch), Arc::new(Family::default()), mpsc::channel());
    let (is_cancelled, mut tracer) = (files.is_cancelled.clone(), Tracer::new(files));
    let (their_family, their_socket) = (family.clone(), socket.try_clone()?);
    std::thread::spawn(move || {
        match if is_in_place { Ok(()) } else { Tracer::seize(pid) } {
            Ok(()) => _ = go.write(&[1]),
            Err(error) => tell(&their_socket, &Event::Failed(cannot_protect(error).to_string())),
        }
        drop(go);
        follow(pid, &mut tracer, &their_family, &their_socket);
        done.send(tracer.files).is_ok()
    });

    let mut line = String::new();
    let _ = BufReader::new(socket).read_line(&mut line);
    is_cancelled.store(true, Relaxed);
    socket.set_read_timeout(Some(family::POLL))?;
    let has_command_gone = || {
        let is_closed = matches!({ socket }.read(&mut [0]), Ok(0));
        std::thread::sleep(if is_closed { family::POLL } else { Duration::ZERO });
        is_closed
    };
    family.end(|| _ = std::fs::remove_file(&running), has_command_gone, KILL_WAIT);
    let keep_until = serde_json::from_str(&line).ok().and_then(|stop: Stop| stop.keep_until_unix_ms);
    let files = files_when_done.recv_timeout(KILL_WAIT / 10).context("a process of the program's cannot be killed")?;
    files.close(keep_until.map(|unix_ms| SystemTime::UNIX_EPOCH + Duration::from_millis(unix_ms)));
    Ok(())
}

/// The whole life of the forked keeper.
pub fn run(command: Command, scratch: Scratch, is_in_place: bool, socket: UnixStream) -> ! {
    if let Err(error) = keep(command, scratch, is_in_place, &socket) {
        tell(&socket, &Event::Failed(format!("{error:#}")));
    }
    exit(0)
}
