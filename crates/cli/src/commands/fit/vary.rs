//! Running the program with several values of one setting, until the largest that fits has run.

use super::setting::Setting;
use super::{Fit, Run};
use anyhow::Result;
use gpuleak_recording::notes::{Attempt, EarlierFailure, FitRequest, Outcome, Varied};
use gpuleak_report::symbols::Symbolizer;
use gpuleak_report::words::size;
use gpuleak_report::{MOST_RUNS, Outline, Search, outline, unrecovered_error};
use std::collections::BTreeMap;

struct Varying<'a> {
    fit: &'a Fit,
    setting: &'a Setting,
    request: &'a FitRequest,
    symbolizer: Symbolizer,
    attempts: Vec<Attempt>,
    /// The largest value that made its steps, and that run.
    best: Option<(u64, Run)>,
    /// For each value that made its steps, the outline of each process, with its rank.
    outlines: BTreeMap<u64, Vec<(Option<u32>, Outline)>>,
}

impl Varying<'_> {
    fn request_for(&self, value: u64) -> FitRequest {
        // A smaller batch takes more steps to the end of an epoch.
        let times = if self.setting.is_batch() { self.setting.given.div_ceil(value) } else { 1 };
        let failure = self.request.failure.map(|it| EarlierFailure { steps: it.steps.saturating_mul(times), ..it });
        FitRequest { keeps_limit: self.fit.memory.is_none(), failure, ..self.request.clone() }
    }

    fn note(&self, value: u64, run: &mut Run) {
        let Setting { name, prefix, given, .. } = self.setting;
        // Prefer a run at least a third smaller: between close values, a small change in the data looks like growth.
        let smaller =
            self.outlines.range(..=value - value.div_ceil(3)).next_back().or(self.outlines.range(..value).next());
        let own = self.outlines.get(&value);
        for (index, (_, recording)) in run.recordings.iter_mut().enumerate() {
            let rank = recording.process.rank;
            let alike = smaller.into_iter().flat_map(|it| it.1).filter(|it| it.0 == rank);
            let growth = alike.filter_map(|other| Some(own?.get(index)?.1.growth_from(&other.1))).max_by_key(Vec::len);
            let (name, prefix, attempts) = (name.clone(), prefix.clone(), self.attempts.clone());
            let varied = Varied {
                name,
                prefix,
                is_batch: self.setting.is_batch(),
                given: *given,
                value,
                attempts,
                growth: growth.unwrap_or_default(),
                is_open: true,
            };
            recording.change_fit(|state| state.varied = Some(varied));
        }
    }

    /// Runs the program with `value` and stores the outcome. Returns the run only if it was stopped before it showed a
    /// peak: it has not failed, and another value would show no more.
    fn attempt(&mut self, value: u64) -> Result<Option<Run>> {
        crate::warn(&format!("run {} of at most {MOST_RUNS}: {}{value}", self.attempts.len() + 1, self.setting.prefix));
        let (command, variable) = self.setting.with(value, &self.fit.command);
        let mut run = self.fit.rehearse(&command, variable, self.request_for(value))?;
        self.note(value, &mut run);
        let has_run_out = run.recordings.iter().any(|(_, recording)| unrecovered_error(recording).is_some());
        let peak_bytes = if has_run_out || run.has_failed() { None } else { run.peak_bytes(&mut self.symbolizer) };
        if peak_bytes.is_none() && !has_run_out && run.was_stopped() {
            return Ok(Some(run));
        }
        let (outcome, text) = match peak_bytes {
            Some(bytes) => (Outcome::Ran, format!("ran, with a peak of {}", size(bytes))),
            None if has_run_out => (Outcome::RanOut, "ran out of memory".into()),
            None => (Outcome::Failed, "failed, but not for lack of memory".into()),
        };
        crate::warn(&format!("{}{value} {text}", self.setting.prefix));
        self.attempts.push(Attempt { value, outcome, peak_bytes });
        if outcome == Outcome::Ran {
            let outlines = run
                .recordings
                .iter()
                .map(|(_, it)| (it.process.rank, outline(it, &mut self.symbolizer, value)))
                .collect();
            self.outlines.insert(value, outlines);
            self.best = self.best.take().filter(|best| best.0 > value).or(Some((value, run)));
        }
        Ok(None)
    }

    /// Brings the best run's notes up to date, and returns the largest value that it expects to fit.
    fn predict(&mut self) -> Option<u64> {
        let (value, mut run) = self.best.take()?;
        self.note(value, &mut run);
        let report = run.report(&mut self.symbolizer);
        self.best = Some((value, run));
        report.processes.iter().filter_map(|process| process.fit.predicted_value).min()
    }
}

fn closed(mut run: Run) -> Run {
    for (_, recording) in &mut run.recordings {
        recording.change_fit(|state| state.varied.iter_mut().for_each(|varied| varied.is_open = false));
    }
    run
}

/// The best run, with the whole search in its notes. Or else, if no value ran, those that were tried.
pub fn search(fit: &Fit, setting: &Setting, request: &FitRequest) -> Result<Result<Run, Vec<Attempt>>> {
    let (symbolizer, attempts, best, outlines) = Default::default();
    let mut varying = Varying { fit, setting, request, symbolizer, attempts, best, outlines };
    let (given, is_batch, mut predicted) = (setting.given, setting.is_batch(), None);
    while let Some(value) = (Search { given, is_batch, attempts: &varying.attempts }).next(predicted) {
        // Under `--memory` a prediction cannot be proved on this card. One run is reserved for when no value runs.
        let is_last = varying.best.is_none() && varying.attempts.len() + 1 == MOST_RUNS;
        if fit.memory.is_some() && predicted.is_some() || is_last {
            break;
        }
        if let Some(given_up) = varying.attempt(value)? {
            return Ok(Ok(closed(varying.best.map_or(given_up, |best| best.1))));
        }
        predicted = varying.predict();
    }
    Ok(varying.best.map(|best| closed(best.1)).ok_or(varying.attempts))
}
