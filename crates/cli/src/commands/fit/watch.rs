//! Following the program's recordings until it has shown enough and can be stopped.

use super::family::{self, Family};
use crate::{recordings, running};
use gpuleak_recording::notes::{self, FitRequest};
use gpuleak_recording::read::{Recording, process_of};
use gpuleak_report::words::{count, size};
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(250);
/// A checkpoint is being written as long as this much is written in this time.
const WRITING: (u64, Duration) = (64 << 10, Duration::from_secs(1));
/// A process that has done nothing for this long waits for one that was stopped.
const STUCK: Duration = Duration::from_secs(10);
/// A program whose steps cannot be seen is stopped when it has worked for this long without a higher peak.
const LEVEL: Duration = Duration::from_secs(30);
const PROGRESS_EVERY: Duration = Duration::from_secs(15);

/// A figure, and when it last changed.
struct Watched(u64, Instant);

impl Watched {
    /// How long it has stayed within `slack` of `now`.
    fn steady_for(&mut self, now: u64, slack: u64) -> Duration {
        if now.abs_diff(self.0) > slack {
            *self = Self(now, Instant::now());
        }
        self.1.elapsed()
    }
}

/// This run's recordings, wherever they are.
pub struct Run<'a> {
    request: &'a FitRequest,
    looked_at: HashSet<PathBuf>,
    paths: BTreeSet<PathBuf>,
}

impl<'a> Run<'a> {
    pub fn new(request: &'a FitRequest) -> Self {
        let looked_at = recordings::all_in(&recordings::default_folder()).unwrap_or_default().into_iter().collect();
        Self { request, looked_at, paths: BTreeSet::new() }
    }

    /// Reads them as they are now.
    pub fn read(&mut self) -> Vec<(PathBuf, Recording)> {
        let in_folder = recordings::all_in(&recordings::default_folder()).unwrap_or_default();
        for path in in_folder.into_iter().chain(running::recordings_under(self.request.pid)) {
            if !self.looked_at.contains(&path) && process_of(&path).is_ok_and(|process| process.pid != 0) {
                self.looked_at.insert(path.clone());
                self.paths.insert(path);
            }
        }
        let (mut all, mut ids) = (Vec::new(), HashSet::new());
        self.paths.retain(|path| {
            let Ok(recording) = Recording::open(path) else { return true };
            let is_ours = recording.notes.fit.as_ref().map(|state| &state.request == self.request);
            if is_ours == Some(true) && ids.insert(recording.process.id) {
                all.push((path.clone(), recording));
            }
            is_ours != Some(false)
        });
        all
    }
}

fn progress(steps: u32, wanted: u32, peak_bytes: u64, states: &[&notes::Fit]) -> String {
    let lent_bytes: u64 = states.iter().flat_map(|state| &state.rooms).map(|room| room.most_lent_bytes).sum();
    let loan = (lent_bytes > 0).then(|| format!("; {} lent from the host, which is slow", size(lent_bytes)));
    format!(
        "{} done, of at least {wanted}; peak {}{}",
        count(steps.into(), "step"),
        size(peak_bytes),
        loan.unwrap_or_default()
    )
}

/// Returns once the program has ended or has shown enough, and writes nothing.
pub fn until_done(family: &mut Family, run: &mut Run) {
    let [mut written, mut work, mut peak, mut shown] = [(); 4].map(|()| Watched(0, Instant::now()));
    while !family::is_interrupted() {
        std::thread::sleep(POLL);
        let has_ended = family.status().is_some();
        let Some(written_bytes) = family.written_bytes() else { return };
        let recordings = run.read();
        let running = || recordings.iter().map(|(_, recording)| recording).filter(|it| it.has_writer);
        let states: Vec<_> = running().filter_map(|it| it.notes.fit.as_ref()).collect();
        let peak_bytes = running().flat_map(|it| &it.accounts).map(|account| account.peak_bytes).max().unwrap_or(0);
        let steps = states.iter().map(|state| state.steps).max().unwrap_or(0);
        if shown.steady_for(steps.min(run.request.steps).into(), 0).as_millis() == 0
            || shown.1.elapsed() > PROGRESS_EVERY
        {
            crate::warn(&progress(steps, run.request.steps, peak_bytes, &states));
            shown.1 = Instant::now();
        }
        let is_writing = written.steady_for(written_bytes, WRITING.0) < WRITING.1;
        let idle_for = work.steady_for(running().map(|it| it.grid.clock() + it.launches()).sum(), 0);
        let is_level = peak.steady_for(peak_bytes, 0) > LEVEL && idle_for < POLL && steps == 0;
        let stopped = states.iter().filter(|state| state.is_stopped).count();
        let has_shown_enough = stopped > 0 && (stopped == states.len() || idle_for > STUCK) || is_level;
        if !is_writing && (has_shown_enough || has_ended && states.is_empty()) {
            return;
        }
    }
}
