//! Finding the batch in a trace's shapes.

use super::trace::{Tensor, Trace};
use crate::model::Purpose;
use crate::named::NamedRecording;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::Shape;
use gpuleak_recording::trace::Moment;

/// Modules whose input has the batch as its second dimension by default, and whose state always does.
const RECURRENT_CLASSES: [&str; 3] = ["LSTM", "GRU", "RNN"];

/// What a model is given.
#[derive(Default)]
pub struct Inputs {
    pub batch: Option<u64>,
    /// The shape of an input that has the batch dimension.
    pub shape: Option<Shape>,
    /// The first dimensions that a tensor of the batch may have: the batch, and its number of tokens.
    pub leads: HashSet<u64>,
    /// Whether the inputs' size changes from call to call.
    pub vary: bool,
}

pub fn is_data(tensor: &Tensor) -> bool {
    matches!(tensor.named.purpose, Purpose::Activations | Purpose::Other)
}

/// The tensors that were made for the call at `time`: just before it, or else once for all calls.
fn given_at<'t>(trace: &'t Trace, time: u32) -> Vec<&'t Tensor<'t>> {
    let before = trace.tensors.iter().rev().skip_while(|it| it.span.born > time);
    let is_input =
        |it: &&Tensor| is_data(it) && !it.is_in_module && it.is_live_at(time) && trace.dimensions(it).len() > 1;
    let fresh: Vec<_> =
        before.clone().take_while(|it| !it.is_in_module && !it.is_of_backward()).filter(is_input).collect();
    if fresh.is_empty() { before.filter(|it| it.call == 0).filter(is_input).collect() } else { fresh }
}

/// Whether an input's first dimension may be the batch times something else, such as frames or pairs: the number is in
/// neither the command nor the source, and the command has a number that divides it.
pub fn may_be_a_product(run: &NamedRecording, batch: u64) -> bool {
    let words = run.recording.process.command.iter().skip(1).filter_map(|word| word.rsplit('=').next()?.parse().ok());
    let typed: Vec<u64> = words.collect();
    !typed.contains(&batch) && typed.iter().any(|&it| it > 1 && batch.is_multiple_of(it)) && !run.code.has_number(batch)
}

impl Inputs {
    /// The inputs of the last call before `peak_time`, or of an earlier call if that one takes another model's results.
    pub fn find(trace: &Trace, peak_time: u32, given_batch: Option<u64>) -> Self {
        const MODELS: usize = 8;
        let earlier = trace.times(Moment::Call).rev().filter(|&time| time <= peak_time).take(MODELS);
        let found = earlier.map(|time| Self::at(trace, Some(time), given_batch)).find(|it| it.shape.is_some());
        found.unwrap_or_else(|| Self::at(trace, trace.times(Moment::Call).next(), given_batch))
    }

    fn at(trace: &Trace, time: Option<u32>, given_batch: Option<u64>) -> Self {
        let inputs = match time {
            Some(time) => given_at(trace, time),
            // Without modules nothing marks a call, so the first array that is made after one backward pass and needed in the
            // next stands for its inputs.
            None => {
                trace.times(Moment::Backward).nth(1).and_then(|time| given_at(trace, time).pop()).into_iter().collect()
            }
        };
        let made = trace.tensors.iter().filter(|it| it.span.born > time.unwrap_or(0) && is_data(it));
        let made = made.filter(|it| it.is_in_module || time.is_none());
        let leading = |lead: u64| made.clone().filter(|it| trace.dimensions(it).first() == Some(&lead)).count();
        let is_recurrent = |it: &&Tensor| it.module.is_some_and(|module| RECURRENT_CLASSES.contains(&&*module.class));
        let state = made.clone().filter(is_recurrent).map(|it| trace.dimensions(it)).find(|it| it.len() == 3);
        // PyTorch's attention stacks its three projections with the batch third, whichever way its input lies.
        let is_attention = |it: &&Tensor| it.module.is_some_and(|module| module.class == "MultiheadAttention");
        let stacked =
            made.clone().filter(is_attention).map(|it| trace.dimensions(it)).find(|it| matches!(it, [3, _, _, _]));
        let second = state
            .map(|it| it[1])
            .or(stacked.map(|it| it[2]))
            .filter(|it| inputs.iter().any(|input| trace.dimensions(input)[..2].contains(it)));
        let firsts: HashSet<_> = inputs.iter().map(|input| trace.dimensions(input)[0]).collect();
        // A broadcast array starts with 1 too.
        let first =
            firsts.into_iter().map(|lead| (leading(lead), lead)).filter(|it| it.0 > 0).max_by_key(|it| (it.1 > 1, *it));
        let batch = given_batch.or(second).or(first.map(|it| it.1));

        let of_batch = |it: &&&Tensor| batch.is_some_and(|batch| trace.dimensions(it)[..2].contains(&batch));
        let sites: HashSet<_> =
            inputs.iter().filter(of_batch).map(|it| (it.named.site.id, trace.dimensions(it).len())).collect();
        let alike = trace.tensors.iter().filter(|it| sites.contains(&(it.named.site.id, trace.dimensions(it).len())));
        let (mut leads, mut counts) = (HashSet::from_iter(batch), HashMap::<&[u64], u32>::default());
        for dimensions in alike.map(|it| trace.dimensions(it)) {
            leads.insert(dimensions[0].saturating_mul(dimensions[1]));
            *counts.entry(dimensions).or_default() += 1;
        }
        let shape = inputs.iter().find(of_batch).and_then(|input| trace.shape_of(input)).cloned();
        // One line may make several inputs, but then each shape repeats. So only a shape seen once shows variation.
        Self { batch, shape, leads, vary: counts.len() > 1 && counts.values().any(|&count| count == 1) }
    }
}
