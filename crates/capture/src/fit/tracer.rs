//! Writing the trace, and telling where each call of a model begins.

use crate::python;
use crate::recorder::{Recorder, shape_being_made};
use foldhash::HashMap;
use gpuleak_recording::trace::{Event, MAX_WORDS, Moment};
use gpuleak_recording::{RecordId, Shape, notes};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// After the steps that were asked for, the program gets this long to show a later phase.
const CHEAP_TIME: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Tracer {
    unwritten: Vec<u64>,
    words: usize,
    is_cut: bool,
    tensors: u32,
    live: HashMap<u64, u32>,
    shapes: HashMap<Shape, u32>,
    /// Each module's number in the trace, by its address.
    pub modules: HashMap<usize, u32>,
    /// For each model and each place that calls it, the site and module of its first tensor. When that pair recurs, the
    /// model has been called again.
    openings: HashMap<(usize, Option<u64>), (RecordId, usize)>,
    /// The shape of the latest call's first tensor, until another operator makes one.
    opened_with: Option<Option<Shape>>,
    calls: u32,
    has_begun: bool,
    /// When the program could first have been stopped.
    had_enough: Option<Instant>,
    first_step_unix_ms: Option<u64>,
    optimizer_steps: u32,
    /// How many calls in a row have set no high-water mark, and the count of such marks before the latest call began.
    quiet: (u32, u64),
}

impl Tracer {
    fn add(&mut self, event: &Event) {
        self.is_cut |= self.words + self.unwritten.len() + 32 > MAX_WORDS;
        if !self.is_cut {
            event.encode(&mut self.unwritten);
        }
    }

    /// Traces a tensor. If a model's call begins with it, returns how many calls in a row have set no high-water mark.
    pub fn allocated(&mut self, recorder: &Recorder, site: RecordId, address: u64, bytes: u64) -> Option<u32> {
        let calls = python::interpreter().and_then(|python| python.module_calls());
        let shape = shape_being_made(bytes);
        // Checkpointing calls parts of a model again in the backward pass.
        let is_first_operator = calls.filter(|_| recorder.backward_passes.load(Relaxed) == 0).is_some_and(|calls| {
            let caller = (calls.outermost, python::interpreter().map(|python| python.module_caller()));
            *self.openings.entry(caller).or_insert((site, calls.innermost)) == (site, calls.innermost)
        });
        // A call's first operator may go on to make other tensors, such as a convolution's workspace.
        let is_opening = is_first_operator && self.opened_with.as_ref().is_none_or(|first| *first == shape);
        if is_opening || !is_first_operator {
            self.opened_with = is_opening.then(|| shape.clone());
        }
        let quiet_calls = is_opening.then(|| self.reached(recorder, Moment::Call)).flatten();
        let next = self.modules.len() as u32 + 1;
        let module = calls.map_or(0, |calls| *self.modules.entry(calls.innermost).or_insert(next));
        if self.is_cut {
            return quiet_calls;
        }
        let shape = shape.map_or(0, |shape| {
            self.shapes.get(&shape).copied().unwrap_or_else(|| {
                self.add(&Event::Shape(shape.clone()));
                self.shapes.insert(shape, self.shapes.len() as u32 + 1);
                self.shapes.len() as u32
            })
        });
        self.add(&Event::Allocated { site, bytes, shape, module });
        self.tensors += 1;
        self.live.insert(address, self.tensors);
        quiet_calls
    }

    pub fn freed(&mut self, address: u64) {
        if let Some(tensor) = self.live.remove(&address) {
            self.add(&Event::Freed(tensor));
        }
    }

    /// Traces a point in a step. The result is as for [`Self::allocated`].
    pub fn reached(&mut self, recorder: &Recorder, moment: Moment) -> Option<u32> {
        self.add(&Event::Moment(moment));
        self.has_begun = true;
        if moment == Moment::OptimizerEnd {
            self.optimizer_steps += 1;
            self.first_step_unix_ms.get_or_insert_with(gpuleak_linux::host::now_unix_ms);
        }
        // A program without modules has only its backward passes to count.
        (moment == Moment::Call || moment == Moment::BackwardEnd && self.openings.is_empty()).then(|| {
            let records = recorder.alarms.high_water_marks.load(Relaxed);
            self.quiet = (if records == self.quiet.1 { self.quiet.0 + 1 } else { 0 }, records);
            self.calls += 1;
            self.quiet.0
        })
    }

    /// Whether more steps cost little, in time and in room for the trace.
    pub fn is_cheap(&mut self) -> bool {
        self.had_enough.get_or_insert_with(Instant::now).elapsed() < CHEAP_TIME
            && self.words + self.unwritten.len() < MAX_WORDS / 8
    }

    pub fn store(&mut self, recorder: &Recorder, state: &mut notes::Fit) {
        self.is_cut |= !recorder.writer.add_to_trace(&self.unwritten);
        self.words += std::mem::take(&mut self.unwritten).len();
        (state.is_cut, state.has_begun, state.first_step_unix_ms) =
            (self.is_cut, self.has_begun, self.first_step_unix_ms);
        state.steps = if self.optimizer_steps > 0 { self.optimizer_steps } else { self.calls.saturating_sub(1) };
        state.modules.resize(self.modules.len(), None);
        for (&address, &number) in &self.modules {
            let name = &mut state.modules[number as usize - 1];
            *name = recorder.module_name(address).or(name.take());
        }
    }
}
