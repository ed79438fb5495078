//! Which of a trace's tensors follow the batch.

use super::batch::{Inputs, is_data};
use super::replay::{NEVER, Scaling, Span};
use super::trace::{Tensor, Trace};
use crate::model::Purpose;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::shape::numbers;
use gpuleak_recording::trace::Moment;

/// A shape's dimensions, sorted and without 1s, so that a transposed copy compares equal.
fn unordered(dimensions: &[u64]) -> Vec<u64> {
    let mut sorted: Vec<_> = dimensions.iter().copied().filter(|&size| size != 1).collect();
    sorted.sort_unstable();
    sorted
}

/// What tells a dimension that holds the batch from a width. With a batch of 32, most widths are multiples of it too.
struct Signs<'a> {
    inputs: &'a Inputs,
    /// The element counts of the tensors that plainly show the batch.
    counts: HashSet<u64>,
    most_numbers: u64,
    /// The first dimensions that such tensors have when they are flattened or reshaped, and that none has as a width.
    firsts: HashSet<u64>,
}

impl<'a> Signs<'a> {
    fn of(trace: &Trace, inputs: &'a Inputs) -> Self {
        let shapes: HashSet<_> = trace.tensors.iter().filter(|it| is_data(it)).map(|it| trace.dimensions(it)).collect();
        let plain = || shapes.iter().filter(|shape| shape.iter().take(2).any(|size| inputs.leads.contains(size)));
        let counts: HashSet<_> = plain().map(|shape| numbers(shape)).collect();
        let flattened = plain().flat_map(|shape| (1..=shape.len()).map(|rank| numbers(&shape[..rank])));
        let reshaped = shapes.iter().filter(|shape| counts.contains(&numbers(shape))).filter_map(|shape| shape.first());
        let widths: HashSet<_> = plain().flat_map(|shape| &shape[1..]).collect();
        Self {
            inputs,
            firsts: flattened.chain(reshaped.copied()).filter(|it| !widths.contains(it)).collect(),
            most_numbers: counts.iter().copied().max().unwrap_or(0),
            counts,
        }
    }

    fn show_batch(&self, dimensions: &[u64]) -> bool {
        let Some(batch) = self.inputs.batch else { return !dimensions.is_empty() };
        let Some(position) = dimensions.iter().position(|size| size.is_multiple_of(batch)) else { return false };
        // The last two tests can match by chance, so only large tensors get them. An unsure small tensor costs little.
        let is_large = numbers(dimensions) >= self.most_numbers / 20;
        dimensions.iter().any(|size| self.inputs.leads.contains(size))
            || is_large && position == 0 && self.firsts.contains(&dimensions[0])
            || is_large && dimensions[0] > 1 && self.counts.contains(&numbers(dimensions))
    }
}

/// Sets each tensor's scaling.
pub fn mark(trace: &mut Trace, inputs: &Inputs) {
    // For each shape: how many weights have it, and their type.
    let mut weights = HashMap::<Vec<u64>, (u32, Option<&str>)>::default();
    for tensor in trace.tensors.iter().filter(|it| it.named.purpose == Purpose::Weights && it.span.died > trace.end / 2)
    {
        weights.entry(unordered(trace.dimensions(tensor))).or_insert((0, trace.dtype(tensor))).0 += 1;
    }
    let mut made_in_call = HashMap::<_, u32>::default();
    let key = |it: &Tensor| (it.call, unordered(trace.dimensions(it)), trace.dtype(it));
    for tensor in trace.tensors.iter().filter(|it| it.is_in_module && !it.is_of_backward()) {
        *made_in_call.entry(key(tensor)).or_default() += 1;
    }
    let (first_call, batch) = (trace.times(Moment::Call).next().unwrap_or(0), inputs.batch.unwrap_or(1));
    let is_batchs = |size: &u64| [batch, 2 * batch].contains(size);
    let is_a_width = weights.keys().flatten().any(is_batchs)
        || inputs.shape.as_ref().is_none_or(|it| it.shape.iter().filter(|size| is_batchs(size)).count() != 1);
    let square = if is_a_width { Scaling::MaybeSquare } else { Scaling::Square };
    let last_whole_call = trace.times(Moment::Call).rev().nth(1).unwrap_or(0);
    let is_of_no_step = |it: &Tensor| match it.is_in_module {
        true => it.span.died == NEVER && it.span.born < last_whole_call,
        false => {
            let is_lasting = it.span.died.min(trace.end) - it.span.born > (trace.end - first_call) / 2;
            it.span.died < first_call || is_lasting && !it.is_saved() && !it.is_of_backward()
        }
    };
    let signs = Signs::of(trace, inputs);
    let scaling = |it: &Tensor| {
        let dimensions = trace.dimensions(it);
        let is_led = dimensions.first().is_some_and(|lead| inputs.leads.contains(lead));
        // cuDNN keeps a recurrent layer's activations in an array of bytes.
        let is_scratch = trace.shape_of(it).is_none() || dimensions.len() == 1 && trace.dtype(it) == Some("uint8");
        match weights.get(&unordered(dimensions)).filter(|_| !is_scratch) {
            _ if !is_data(it) && it.named.purpose != Purpose::Gradients => Scaling::Fixed,
            Some(_) if !is_led || it.is_gradient() => Scaling::Fixed,
            _ if is_of_no_step(it) && !is_led => Scaling::Fixed,
            _ if it.is_gradient() => Scaling::Unsure,
            // Autocast copies each weight once a call. The other tensors of that shape are activations.
            Some(&(count, dtype)) if dtype != trace.dtype(it) && !it.is_of_backward() => Scaling::Linear(
                made_in_call.get(&key(it)).map_or(1.0, |&made| 1.0 - (count as f32 / made as f32).min(1.0)),
            ),
            _ if batch > 1 && [batch, 2 * batch].iter().any(|&side| dimensions == [side, side]) => square,
            _ if trace.is_optional(it) => Scaling::Optional,
            // A library chooses its workspace's size, which need not follow the batch.
            _ if is_scratch && !it.is_saved() && !it.is_of_convolution => Scaling::Unsure,
            _ if is_scratch || signs.show_batch(dimensions) => Scaling::Linear(1.0),
            _ if dimensions.iter().all(|&size| size == 1) => Scaling::Fixed,
            _ => Scaling::Unsure,
        }
    };
    let scalings: Vec<_> = trace.tensors.iter().map(scaling).collect();
    trace.tensors.iter_mut().zip(scalings).for_each(|(tensor, scaling)| tensor.span.scaling = scaling);
    mark_reductions(trace);
}

/// A reduction across many rows, such as a bias's gradient, takes a buffer and then a few semaphores. The buffer is twice
/// as large as the input, up to a ceiling that depends on the card (`Reduce.cuh`).
fn mark_reductions(trace: &mut Trace) {
    const MOST_SEMAPHORE_BYTES: u64 = 64 << 10;
    let mut live = Vec::<Span>::new();
    for index in 1..trace.tensors.len() {
        let (buffer, next) = (trace.tensors[index - 1], trace.tensors[index]);
        let is_scratch = |it: &Tensor| trace.shape_of(it).is_none() && it.span.died != NEVER;
        if !is_scratch(&buffer) {
            live.extend(matches!(buffer.span.scaling, Scaling::Linear(_)).then_some(buffer.span));
        } else if is_scratch(&next) && next.span.bytes <= MOST_SEMAPHORE_BYTES && next.span.died < buffer.span.died {
            live.retain(|input| input.died > buffer.span.born);
            let ratios = || live.iter().map(|input| 2.0 * input.bytes as f32 / buffer.span.bytes as f32);
            // The input is unknown. Unless a live tensor is half the buffer's size, the largest is the safe guess.
            let ratio = ratios().find(|ratio| (0.97..1.03).contains(ratio)).or_else(|| ratios().reduce(f32::max));
            let ratio = ratio.filter(|&ratio| ratio > 0.97);
            trace.tensors[index - 1].span.scaling = ratio.map_or(Scaling::Unsure, |it| Scaling::Capped(it.max(1.0)));
        }
    }
}
