//! One device's tensors in a run under `gpuleak fit`, each with its life and what it is for.

use super::replay::{NEVER, Replay, Scaling, Span};
use crate::accounting::makeup;
use crate::model::{Makeup, Purpose};
use crate::named::{NamedRecording, NamedSite};
use foldhash::quality::FixedState;
use gpuleak_recording::Shape;
use gpuleak_recording::notes::{Fit, ModuleName};
use gpuleak_recording::trace::{Event, Moment};
use std::hash::BuildHasher;

/// Times are this far apart, so that a changed run can put events between them.
pub const TICK: u32 = 4;

#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub named: NamedSite<'a>,
    /// The tensor's life. Its size is the requested one, before the pool's rounding.
    pub span: Span,
    /// The size of the block that the pool gave.
    pub block_bytes: u64,
    shape: u32,
    pub is_in_module: bool,
    pub module: Option<&'a ModuleName>,
    pub is_of_convolution: bool,
    /// How many calls of a model had begun at its birth.
    pub call: u32,
    /// The numbers of the backward passes that it was made in and freed in.
    made_in_backward: Option<u32>,
    freed_in_backward: Option<u32>,
    /// The autograd node that allocated last before a backward pass freed it.
    pub saved_by: Option<&'a str>,
    /// How many steps an optimizer had ended at its birth and at its death.
    steps: [u32; 2],
}

impl Tensor<'_> {
    pub fn with_span(&self, span: Span) -> Self {
        let mut changed = *self;
        changed.span = span;
        changed
    }

    pub fn is_of_backward(&self) -> bool {
        self.named.site.kind.backward
    }

    /// Whether the tensor was saved for backward: made outside a backward pass, and freed in one.
    pub fn is_saved(&self) -> bool {
        !self.is_of_backward() && self.made_in_backward.is_none() && self.freed_in_backward.is_some()
    }

    /// A result of a backward pass.
    pub fn is_gradient(&self) -> bool {
        self.is_of_backward()
            && self.named.purpose != Purpose::Workspace
            && self.made_in_backward != self.freed_in_backward
    }

    pub fn is_optimizers_temporary(&self) -> bool {
        self.named.purpose == Purpose::OptimizerState && self.steps[0] == self.steps[1]
    }

    pub fn is_live_at(&self, time: u32) -> bool {
        (self.span.born..self.span.died).contains(&time)
    }
}

#[derive(Clone, Default)]
pub struct Trace<'a> {
    /// In the order of their births.
    pub tensors: Vec<Tensor<'a>>,
    shapes: Vec<Shape>,
    moments: Vec<(u32, Moment)>,
    pub end: u32,
}

impl<'a> Trace<'a> {
    pub fn read(run: &'a NamedRecording, state: &'a Fit, device: u8) -> Self {
        let (mut trace, mut positions) = (Self::default(), vec![None]);
        let (mut call, mut steps, mut backward_passes, mut backward) = (0, 0, 0, None);
        for (time, event) in (1..).map(|index| index * TICK).zip(run.recording.trace()) {
            trace.end = time;
            match event {
                Event::Shape(shape) => trace.shapes.push(shape),
                Event::Allocated { site, bytes, shape, module } => {
                    let named = run.site(site).filter(|named| named.site.kind.device == Some(device));
                    positions.push(named.map(|_| trace.tensors.len()));
                    let asked_bytes = trace.shape(shape).and_then(Shape::bytes).unwrap_or(bytes).min(bytes);
                    let name = state.modules.get((module as usize).wrapping_sub(1)).and_then(Option::as_ref);
                    let node = named.and_then(|named| run.shape_of(named.site)?.node.as_ref());
                    trace.tensors.extend(named.map(|named| Tensor {
                        named,
                        span: Span { born: time, died: NEVER, bytes: asked_bytes, scaling: Scaling::Fixed },
                        block_bytes: bytes,
                        shape,
                        is_in_module: module > 0,
                        module: name,
                        is_of_convolution: node.or(name.map(|name| &name.class)).is_some_and(|it| it.contains("Conv")),
                        call,
                        made_in_backward: backward,
                        freed_in_backward: None,
                        saved_by: None,
                        steps: [steps, u32::MAX],
                    }));
                }
                Event::Freed(number) => {
                    if let Some(&Some(position)) = positions.get(number as usize) {
                        let latest = trace.tensors.last().filter(|_| backward.is_some());
                        let node = latest.and_then(|latest| run.shape_of(latest.named.site)?.node.as_deref());
                        let tensor: &mut Tensor = &mut trace.tensors[position];
                        tensor.saved_by = node;
                        (tensor.span.died, tensor.freed_in_backward, tensor.steps[1]) = (time, backward, steps);
                    }
                }
                Event::Moment(moment) => {
                    trace.moments.push((time, moment));
                    match moment {
                        Moment::Call => call += 1,
                        Moment::Backward => (backward_passes, backward) = (backward_passes + 1, Some(backward_passes)),
                        Moment::BackwardEnd => backward = None,
                        Moment::OptimizerEnd => steps += 1,
                    }
                }
            }
        }
        trace.shrink_trial_workspaces();
        trace.drop_repeated_steps();
        trace
    }

    /// Caps workspaces at the largest seen after the first step. In that step, cuDNN's benchmark takes whatever
    /// workspace it can get, but does not need it.
    fn shrink_trial_workspaces(&mut self) {
        let is_workspace = |it: &Tensor| it.shape == 0 && it.span.died != NEVER;
        let is_of_step = |it: &Tensor| it.is_of_backward() || it.is_in_module;
        let first_step_end =
            self.times(Moment::BackwardEnd).next().or(self.times(Moment::Call).nth(1)).unwrap_or(NEVER);
        let later = self.tensors.iter().filter(|it| it.span.born > first_step_end && is_of_step(it));
        let Some(later_bytes) = later.map(|it| if is_workspace(it) { it.block_bytes } else { 0 }).max() else { return };
        for tensor in self.tensors.iter_mut().filter(|it| is_workspace(it) && is_of_step(it)) {
            tensor.block_bytes = tensor.block_bytes.min(later_bytes);
            tensor.span.bytes = tensor.block_bytes;
        }
    }

    /// Drops the short-lived tensors of each step that equals the two before and the two after. They add nothing new.
    fn drop_repeated_steps(&mut self) {
        let has_optimizer = self.times(Moment::OptimizerEnd).next().is_some();
        let ends: Vec<_> = self.times(if has_optimizer { Moment::OptimizerEnd } else { Moment::Call }).collect();
        let step_at = |time: u32| ends.partition_point(|&end| end < time);
        let mut contents = vec![0; ends.len() + 1];
        for tensor in &self.tensors {
            let (step, likeness) = (step_at(tensor.span.born), (tensor.named.site.id, tensor.span.bytes));
            contents[step] = FixedState::default().hash_one((contents[step], likeness));
        }
        // The last steps stay, since their peaks include all that the earlier steps retained.
        let is_repeat = |step: usize| {
            let around = step.checked_sub(2).and_then(|first| contents.get(first..=step + 2));
            around.is_some_and(|around| around.iter().all(|&it| it == contents[step]))
        };
        self.tensors.retain(|it| {
            let step = step_at(it.span.born);
            !is_repeat(step) || it.span.died == NEVER || step_at(it.span.died) > step + 1
        });
    }

    /// The same run, with each tensor's span changed.
    pub fn with_spans(&self, mut span: impl FnMut(usize, &Tensor<'a>) -> Span) -> Self {
        let mut changed = self.clone();
        changed.tensors.iter_mut().enumerate().for_each(|(index, it)| it.span = span(index, &self.tensors[index]));
        changed
    }

    pub fn replay(&self) -> Replay {
        Replay::new(self.spans())
    }

    fn shape(&self, number: u32) -> Option<&Shape> {
        self.shapes.get((number as usize).wrapping_sub(1))
    }

    pub fn shape_of(&self, tensor: &Tensor) -> Option<&Shape> {
        self.shape(tensor.shape)
    }

    /// Whether it is a convolution's workspace, which cuDNN can do without.
    pub fn is_optional(&self, tensor: &Tensor) -> bool {
        self.shape_of(tensor).is_none() && tensor.is_of_convolution && !tensor.is_saved()
    }

    /// Empty for a scalar and for a workspace.
    pub fn dimensions(&self, tensor: &Tensor) -> &[u64] {
        self.shape_of(tensor).map_or(&[], |shape| &shape.shape)
    }

    pub fn dtype(&self, tensor: &Tensor) -> Option<&str> {
        self.shape_of(tensor)?.dtype.as_deref()
    }

    pub fn times(&self, wanted: Moment) -> impl DoubleEndedIterator<Item = u32> + use<'_> {
        self.moments.iter().filter(move |&&(_, moment)| moment == wanted).map(|&(time, _)| time)
    }

    pub fn is_training(&self) -> bool {
        self.times(Moment::BackwardEnd).next().is_some()
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.tensors.iter().map(|tensor| tensor.span)
    }

    pub fn live_bytes_at(&self, time: u32) -> u64 {
        self.tensors.iter().filter(|it| it.is_live_at(time)).map(|it| it.span.bytes).fold(0, u64::saturating_add)
    }

    pub fn makeup_at(&self, run: &NamedRecording, time: u32) -> Makeup {
        let part = |tensor: &Tensor<'a>| {
            let purpose = makeup::finer_purpose(run, tensor.named, tensor.is_saved(), tensor.is_optimizers_temporary());
            let shape = self.shape_of(tensor);
            let purpose = if shape.is_none() && tensor.span.died != NEVER { Purpose::Workspace } else { purpose };
            makeup::Part {
                named: tensor.named,
                purpose,
                module: tensor.module,
                shape,
                count: Some(1),
                bytes: tensor.block_bytes,
            }
        };
        makeup::of_parts(run, &self.tensors.iter().filter(|it| it.is_live_at(time)).map(part).collect::<Vec<_>>())
    }
}
