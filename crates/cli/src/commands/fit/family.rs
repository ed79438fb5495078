//! Ending the program and all that it started, so that `finally`, `atexit` and shell traps run.
//!
//! The processes that use the GPU go first. Their launchers are frozen meanwhile: a script must not go on to its next
//! command, which may upload a checkpoint or shut the machine down, and a launcher must not restart or kill a rank.

use crate::running::{mapped_by, with_descendants};
use gpuleak_linux::proc::{self, Stat};
use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub const POLL: Duration = Duration::from_millis(20);
/// How long each stage waits before the next: by default, and once the command has been interrupted or killed.
const GRACE: [Duration; 2] = [Duration::from_secs(10), Duration::from_millis(1500)];
const GRACE_AFTER_SIGTERM: [Duration; 2] = [Duration::from_secs(2), Duration::from_millis(500)];

/// The keeper's descendants.
#[derive(Default)]
pub struct Family {
    /// The processes that have had a SIGINT, as from the terminal. A second would cut their cleanup short.
    interrupted: Mutex<HashSet<u32>>,
}

fn stat_of(pid: u32) -> Option<Stat> {
    Stat::read(&proc::folder_of(pid))
}

fn is_alive(pid: u32) -> bool {
    let has_threads = || proc::folder_of(pid).join("task").read_dir().is_ok_and(|threads| threads.count() > 1);
    stat_of(pid).is_some_and(|stat| stat.state != 'Z' || has_threads())
}

/// The keeper's live descendants, each after its parent.
fn members() -> Vec<u32> {
    with_descendants(std::process::id()).into_iter().skip(1).filter(|&pid| is_alive(pid)).collect()
}

fn send(pid: u32, signal: i32) {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(pid as i32, signal) };
}

fn is_python(pid: u32) -> bool {
    let names = proc::mappings(proc::folder_of(pid)).into_iter().filter_map(|it| Some(it.path.file_name()?.to_owned()));
    names
        .map(|name| name.to_string_lossy().into_owned())
        .any(|it| it.starts_with("python") || it.starts_with("libpython"))
}

/// SIGINT for Python, which unwinds only on that, and SIGTERM for others: a shell may ignore SIGINT and go on.
pub fn ending_signal(pid: u32) -> i32 {
    if is_python(pid) { libc::SIGINT } else { libc::SIGTERM }
}

impl Family {
    pub fn note_interrupted(&self, tid: i32) {
        self.interrupted.lock().unwrap_or_else(PoisonError::into_inner).insert(proc::process_of(tid as u32));
    }

    fn ask_to_end(&self, pid: u32) {
        let signal = ending_signal(pid);
        if signal != libc::SIGINT || self.interrupted.lock().unwrap_or_else(PoisonError::into_inner).insert(pid) {
            send(pid, signal);
        }
    }

    /// `release` lets go of the processes that wait between two steps. `pause` takes [`POLL`], and says whether to hurry.
    pub fn end(&self, release: impl FnOnce(), pause: impl Fn() -> bool, kill_wait: Duration) {
        let wait = |grace: [Duration; 2], is_waiting: &dyn Fn() -> bool| {
            let began = Instant::now();
            while is_waiting() && began.elapsed() < grace[usize::from(pause())] {}
        };
        let (workers, others): (Vec<_>, Vec<_>) = members().into_iter().partition(|&pid| mapped_by(pid).is_some());
        let parent = |&pid: &u32| stat_of(pid).map(|stat| stat.parent);
        let ancestors: HashSet<_> = workers.iter().flat_map(|it| std::iter::successors(parent(it), parent)).collect();
        let launchers: Vec<_> = others.iter().copied().filter(|pid| ancestors.contains(pid)).collect();
        launchers.iter().for_each(|&pid| send(pid, libc::SIGSTOP));
        workers.iter().for_each(|&pid| self.ask_to_end(pid));
        release();
        wait(GRACE, &|| workers.iter().any(|&pid| is_alive(pid)));

        // Spare the processes that have started since the first signals: they are doing the cleanup.
        members().into_iter().filter(|pid| others.contains(pid)).for_each(|pid| self.ask_to_end(pid));
        workers.iter().filter(|&&pid| is_alive(pid)).for_each(|&pid| send(pid, libc::SIGTERM));
        members().into_iter().for_each(|pid| send(pid, libc::SIGCONT));
        wait(GRACE, &|| !members().is_empty());

        members().into_iter().for_each(|pid| send(pid, libc::SIGTERM));
        wait(GRACE_AFTER_SIGTERM, &|| !members().is_empty());
        wait([kill_wait; 2], &|| members().into_iter().inspect(|&pid| send(pid, libc::SIGKILL)).count() > 0);
    }
}
