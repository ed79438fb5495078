//! Following the program's recordings until it has shown enough, or never will.

use super::rehearsal::Rehearsal;
use crate::recordings;
use crate::running::with_descendants;
use anyhow::Result;
use gpuleak_linux::launcher::rank_by;
use gpuleak_linux::proc::{self, Environment, Stat};
use gpuleak_recording::notes::{self, FitRequest, Halt};
use gpuleak_recording::read::Recording;
use gpuleak_report::words::{count, size};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(250);
/// Once one process has been stopped, another that does nothing for this long is waiting for it.
const WAITS_FOR_PEER: Duration = Duration::from_secs(10);
/// Once one process has been stopped, a rank that is still starting gets this long to begin its first step.
const WAITS_FOR_LATE_RANK: Duration = Duration::from_secs(30);
/// A program that is in no step is stopped after this long without a higher peak or a new stack.
const LEVEL: Duration = Duration::from_secs(30);
/// A program that is in a step, or before its first, counts as stuck after doing nothing for this long.
const STUCK: Duration = Duration::from_secs(120);
/// Compiling, tokenizing and waiting for a kernel all take more than this share of a core.
const BUSY_SHARE: f64 = 0.1;
/// A download takes little of a core, but writes this much in [`STUCK`].
const DOWNLOAD_BYTES: u64 = 1 << 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(15);

/// A figure, and when it last changed.
struct Watched(u64, Instant);

impl Watched {
    /// How long the figure has stayed within `slack` of its current value, `now`.
    fn steady_for(&mut self, now: u64, slack: u64) -> Duration {
        if now.abs_diff(self.0) > slack {
            *self = Self(now, Instant::now());
        }
        self.1.elapsed()
    }
}

/// How the watch ended.
pub struct Outcome {
    /// The recordings as they were when the watch ended, so without the program's cleanup.
    pub recordings: Vec<(PathBuf, Recording)>,
    pub status: Option<ExitStatus>,
    /// Why the processes that had not stopped by themselves are to be stopped.
    pub halt: Option<Halt>,
}

fn read(request: &FitRequest) -> Vec<(PathBuf, Recording)> {
    let paths = recordings::all_in(&request.folder).unwrap_or_default().into_iter();
    paths
        .filter_map(|path| Some((path.clone(), Recording::open(&path).ok()?)))
        .filter(|it| it.1.notes.fit.is_some())
        .collect()
}

/// The processor time of the keeper's descendants in milliseconds, and the bytes that they have written.
fn effort_under(keeper: u32) -> [u64; 2] {
    let folders: Vec<_> = with_descendants(keeper).into_iter().skip(1).map(proc::folder_of).collect();
    let written = |folder: &PathBuf| proc::field(folder.join("io"), "wchar");
    [
        folders.iter().filter_map(|it| Stat::read(it)).map(|it| it.processor_ms).sum(),
        folders.iter().filter_map(written).sum(),
    ]
}

/// A rank among the keeper's descendants that has begun no step. It may have no recording yet.
fn late_rank(keeper: u32, recordings: &[(PathBuf, Recording)]) -> Option<u32> {
    let begun = || recordings.iter().filter(|(_, it)| it.notes.fit.as_ref().is_some_and(|state| state.has_begun));
    let rank_of = |pid| {
        let environment = Environment::read(&proc::folder_of(pid));
        rank_by(|name| environment.variable(name).map(String::from))
    };
    // The launcher may have inherited a rank of the scheduler's, which is none of its workers'.
    let inherited = rank_of(keeper);
    let mut ranks = with_descendants(keeper).into_iter().filter_map(rank_of).filter(|&rank| Some(rank) != inherited);
    ranks.find(|&rank| begun().all(|(_, it)| it.process.rank != Some(rank)))
}

fn progress(steps: u32, wanted: u32, peak_bytes: u64, states: &[&notes::Fit], idle_for: Duration) -> String {
    let lent_bytes: u64 = states.iter().flat_map(|state| &state.rooms).map(|room| room.most_lent_bytes).sum();
    let parts = [
        Some(format!(
            "{} done, of at least {wanted}; peak {}, with libraries' own blocks",
            count(steps.into(), "step"),
            size(peak_bytes)
        )),
        (lent_bytes > 0).then(|| format!("{} lent from the host, which is slow", size(lent_bytes))),
        (idle_for > WAITS_FOR_PEER).then(|| format!("no new work for the GPU in {} s", idle_for.as_secs())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// Whether a process has been outside any step for at least `time`, or has no steps that can be seen.
fn is_between_steps(state: &notes::Fit, time: Duration) -> bool {
    state.seconds_between_steps.is_none_or(|seconds| u64::from(seconds) >= time.as_secs())
}

pub fn until_done(rehearsal: &mut Rehearsal, request: &FitRequest, timeout: Duration) -> Result<Outcome> {
    let began = Instant::now();
    let [mut work, mut growth, mut processor, mut written, mut stopped, mut shown] =
        [(); 6].map(|()| Watched(0, began));
    let mut pause = POLL;
    loop {
        let status = rehearsal.status(pause)?;
        let (read_began, recordings) = (Instant::now(), read(request));
        // Poll less often when reading is slow, so that a long trace does not take a whole core from the program.
        pause = POLL.max(read_began.elapsed() * 4);
        let running = || recordings.iter().map(|(_, recording)| recording).filter(|it| it.has_writer);
        let states: Vec<_> = running().filter_map(|it| it.notes.fit.as_ref()).collect();
        let peaks = || running().flat_map(|it| &it.accounts).map(|account| account.peak_bytes);
        let steps = states.iter().map(|state| state.steps).max().unwrap_or(0);

        let idle_for = work.steady_for(running().map(|it| it.grid.clock() + it.launches()).sum(), 0);
        let level_for = growth.steady_for(peaks().chain(running().map(|it| it.sites.len() as u64)).sum(), 0);
        let [processor_ms, written_bytes] = effort_under(rehearsal.keeper);
        let rested_for = processor.steady_for(processor_ms, (LEVEL.as_millis() as f64 * BUSY_SHARE) as u64);
        let silent_for = written.steady_for(written_bytes, DOWNLOAD_BYTES);
        let stopped_for = stopped.steady_for(states.iter().filter(|state| state.is_stopped).count() as u64, 0);
        let has_stepped = shown.steady_for(steps.min(request.steps).into(), 0).as_millis() == 0 && steps > 0;
        if has_stepped || shown.1.elapsed() > PROGRESS_EVERY {
            crate::warn(&progress(steps, request.steps, peaks().max().unwrap_or(0), &states, idle_for));
            shown.1 = Instant::now();
        }

        let others = || states.iter().filter(|state| !state.is_stopped);
        let waits_for_peer = |state: &&notes::Fit| {
            let has_shown_enough = state.steps >= 2 || is_between_steps(state, WAITS_FOR_PEER);
            stopped_for > WAITS_FOR_PEER && (!state.has_begun || has_shown_enough && idle_for > WAITS_FOR_PEER)
        };
        let is_level = level_for > LEVEL && !states.is_empty() && others().all(|state| is_between_steps(state, LEVEL));
        let halt = match () {
            () if status.is_some() && states.is_empty() => None,
            () if stopped.0 > 0 && others().all(waits_for_peer) => {
                if let Some(rank) = late_rank(rehearsal.keeper, &recordings) {
                    if stopped_for < WAITS_FOR_LATE_RANK && began.elapsed() < timeout {
                        continue;
                    }
                    crate::warn(&format!("rank {rank} has begun no step, so the answer leaves it out."));
                }
                Some(Halt::Peer)
            }
            () if is_level && idle_for < WAITS_FOR_PEER => Some(Halt::Level),
            () if is_level && idle_for > LEVEL && rested_for > LEVEL => Some(Halt::Idle),
            () if idle_for.min(silent_for) > STUCK && rested_for > LEVEL => Some(Halt::Stuck),
            () if began.elapsed() > timeout => Some(Halt::Timeout),
            () => continue,
        };
        let halted = |(path, recording): (PathBuf, Recording)| match halt.filter(|_| recording.has_writer) {
            Some(halt) => {
                let signal = super::family::ending_signal(recording.process.pid);
                (path, recording.halted(halt, signal as u8))
            }
            None => (path, recording),
        };
        return Ok(Outcome { recordings: recordings.into_iter().map(halted).collect(), status, halt });
    }
}
