//! The program and all that it starts, none of which may outlive the command.

use crate::running::with_descendants;
use gpuleak_linux::proc;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A process that is stuck in the kernel is not waited for longer than this.
const KILL_WAIT: Duration = Duration::from_secs(60);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Dropping it kills them all.
pub struct Family {
    pid: i32,
    status: Option<ExitStatus>,
}

/// Whether the command was told to end.
pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Relaxed)
}

fn catch_interrupts() {
    extern "C" fn note(_: i32) {
        IS_INTERRUPTED.store(true, Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic. A signal that was ignored, as under `nohup`, stays so.
        unsafe {
            if libc::signal(signal, note as *const () as usize) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

fn members() -> impl Iterator<Item = u32> {
    with_descendants(std::process::id()).into_iter().skip(1)
}

impl Family {
    pub fn start(command: &mut Command) -> std::io::Result<Self> {
        catch_interrupts();
        // SAFETY: neither call takes a pointer, allocates or locks. The first has orphans become this process's children.
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)));
        }
        Ok(Self { pid: command.spawn()?.id() as i32, status: None })
    }

    /// How the program ended, once it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        while let ended @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            self.status = self.status.or((ended == self.pid).then(|| ExitStatus::from_raw(status)));
        }
        self.status
    }

    /// How much they have written so far. `None` if none of them is left.
    pub fn written_bytes(&self) -> Option<u64> {
        let written = |pid| {
            let counts = proc::text(proc::folder_of(pid).join("io"))?;
            counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<u64>().ok())
        };
        members().map(|pid| written(pid).unwrap_or(0)).reduce(u64::saturating_add)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let began = Instant::now();
        while members().next().is_some() && began.elapsed() < KILL_WAIT {
            // Launchers go first, so that none reports or restarts a rank.
            // SAFETY: `kill` takes no pointer.
            members().for_each(|pid| _ = unsafe { libc::kill(pid as i32, libc::SIGKILL) });
            std::thread::sleep(Duration::from_millis(20));
            self.status();
        }
    }
}
