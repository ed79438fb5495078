//! What a trace's tensors would have been if the program had done something else.

use super::replay::{NEVER, Scaling, Span};
use super::trace::{Tensor, Trace};
use crate::diagnosis::advice::ways::LEAST_WORDS;
use crate::grouped;
use crate::model::{Frame, Purpose, Routine};
use foldhash::HashMap;
use gpuleak_recording::trace::Moment;

fn follows_batch(tensor: &Tensor) -> bool {
    !matches!(tensor.span.scaling, Scaling::Fixed | Scaling::Linear(0.0))
}

fn resized<'a>(trace: &Trace<'a>, bytes: impl Fn(&Tensor) -> u64) -> Trace<'a> {
    trace.with_spans(|_, it| Span { bytes: bytes(it), ..it.span })
}

/// With gradient accumulation: the first pass's gradients stay live, and later ones are added to them and freed.
pub fn accumulated<'a>(trace: &Trace<'a>) -> Trace<'a> {
    let first_end = trace.times(Moment::BackwardEnd).next().unwrap_or(NEVER);
    let died = |it: &Tensor| match it.is_gradient() {
        true if it.span.born < first_end => NEVER,
        true => it.span.born + 1,
        false => it.span.died,
    };
    trace.with_spans(|_, it| Span { died: died(it), ..it.span })
}

/// Without an autograd graph. A trace does not say when a tensor was last needed, so assume that it lives until a few
/// more of about its size have been made.
pub fn without_graph<'a>(trace: &Trace<'a>) -> Trace<'a> {
    const SUCCESSORS: usize = 4;
    const HORIZON: usize = 100;
    let died = |index: usize, it: &Tensor| {
        let later = trace.tensors[index + 1..].iter().take(HORIZON).take_while(|next| next.call == it.call);
        let successor = later.filter(|next| next.span.bytes >= it.span.bytes / 4).nth(SUCCESSORS - 1);
        let is_inner = it.is_in_module && follows_batch(it) && !it.named.is_in(Routine::KeyValueCache);
        successor
            .filter(|next| is_inner && next.is_in_module)
            .map_or(it.span.died, |next| next.span.born.min(it.span.died))
    };
    trace.with_spans(|index, it| Span { died: died(index, it), ..it.span })
}

/// The repeated block that made a tensor: its module's path up to the first index.
pub fn block_of<'a>(tensor: &Tensor<'a>) -> Option<&'a str> {
    let path = &tensor.module.filter(|_| !tensor.is_of_backward())?.path;
    let parts = path.split('.').position(|part| part.parse::<u64>().is_ok())? + 1;
    Some(path.match_indices('.').nth(parts - 1).map_or(path, |(at, _)| &path[..at]))
}

/// With gradient checkpointing: each block keeps only its result, and recomputes the rest in the backward pass.
pub fn checkpointed<'a>(trace: &Trace<'a>) -> Trace<'a> {
    let mut tensors = Vec::new();
    for block in grouped(trace.tensors.iter(), |it| (it.call, block_of(it))) {
        let first_freed = block.iter().filter(|it| it.is_saved()).map(|it| it.span.died).min();
        let result = block.iter().rfind(|it| follows_batch(it) && trace.dimensions(it).len() > 1);
        let (Some(_), Some(again), Some(result)) = (block_of(block[0]), first_freed, result) else {
            tensors.extend(block);
            continue;
        };
        let end = block[block.len() - 1].span.born + 1;
        for tensor in &block {
            let is_result = std::ptr::eq(*tensor, *result);
            let died = if is_result {
                again - 2
            } else if tensor.is_saved() {
                end
            } else {
                tensor.span.died
            };
            tensors.push(tensor.with_span(Span { died, ..tensor.span }));
            tensors.extend(tensor.is_saved().then(|| tensor.with_span(Span { born: again - 1, ..tensor.span })));
        }
    }
    let mut changed = trace.clone();
    changed.tensors = tensors;
    changed
}

pub fn is_float32(trace: &Trace, tensor: &Tensor) -> bool {
    trace.dtype(tensor) == Some("float32")
}

/// Whether autocast runs the operator behind an autograd node in 16 bits or in 32. `None` where it follows its input.
fn is_cast_down(node: &str) -> Option<bool> {
    const NARROW: [&str; 8] = ["Mm", "Addmm", "Bmm", "Baddbmm", "Convolution", "ScaledDot", "CudnnRnn", "ThnnFused"];
    const WIDE: [&str; 9] =
        ["NativeLayerNorm", "NativeGroupNorm", "Softmax", "Softplus", "Pow", "Rsqrt", "Exp", "Log", "Upsample"];
    let is_among = |names: &[&str]| names.iter().any(|name| node.starts_with(name));
    (is_among(&NARROW) || is_among(&WIDE)).then(|| is_among(&NARROW))
}

/// With autocast, which keeps a 16-bit copy of each weight through the step. An activation is saved in the type that
/// its operator runs in, and the tensors made next have that type too.
pub fn autocast<'a>(trace: &Trace<'a>) -> Trace<'a> {
    let (mut is_narrow, mut module, mut by_shape) = (false, None, HashMap::default());
    let mut changed = trace.with_spans(|_, it| {
        let mut is_halved = follows_batch(it) && is_float32(trace, it);
        if it.is_of_backward() {
            is_halved &= by_shape.get(trace.dimensions(it)) == Some(&true);
        } else if is_halved {
            // A frozen layer saves nothing, so go by its class. Its result is allocated before its scratch memory.
            let entered = it.module.filter(|_| std::mem::replace(&mut module, it.module) != it.module);
            let is_product = entered.is_some_and(|it| it.class.contains("Linear") || it.class.starts_with("Conv"));
            let may_be_narrow = it.is_in_module && !it.named.is_in(Routine::Loss);
            is_narrow = it.saved_by.and_then(is_cast_down).unwrap_or(may_be_narrow && (is_narrow || is_product));
            is_halved = is_narrow;
            *by_shape.entry(trace.dimensions(it)).or_insert(true) &= is_halved;
        }
        Span { bytes: it.span.bytes >> u8::from(is_halved), ..it.span }
    });
    let weights = trace.tensors.iter().filter(|it| it.named.purpose == Purpose::Weights && is_float32(trace, it));
    changed.tensors.extend(weights.map(|it| it.with_span(Span { bytes: it.span.bytes / 2, ..it.span })));
    changed
}

fn copies_to_32_bits(frame: &Frame) -> bool {
    frame.tags.routine == Some(Routine::Loss) && frame.file.as_ref().is_some_and(|file| file.contains("/transformers/"))
}

/// In half precision, weights included, which suits a model that is not being trained.
pub fn halved<'a>(trace: &Trace<'a>) -> Trace<'a> {
    let is_models = |it: &Tensor| it.named.purpose == Purpose::Weights || follows_batch(it);
    resized(trace, |it| match is_models(it) && is_float32(trace, it) {
        true if it.named.located.stack.iter().any(|frame| copies_to_32_bits(frame)) => it.span.bytes.saturating_mul(2),
        is_halved => it.span.bytes >> u8::from(is_halved),
    })
}

/// With an optimizer that makes no temporaries, and whose state is `state_divisor` times smaller.
pub fn with_lean_optimizer<'a>(trace: &Trace<'a>, state_divisor: u64) -> Trace<'a> {
    resized(trace, |it| match it.named.purpose {
        Purpose::OptimizerState if it.is_optimizers_temporary() => 0,
        Purpose::OptimizerState => it.span.bytes / state_divisor,
        _ => it.span.bytes,
    })
}

/// The number of classes or words that the loss is taken over, if that is large.
pub fn vocabulary(trace: &Trace) -> Option<u64> {
    let of_loss = trace.tensors.iter().filter(|it| it.named.is_in(Routine::Loss) && trace.dimensions(it).len() == 2);
    trace.dimensions(of_loss.max_by_key(|it| it.span.bytes)?).last().copied().filter(|&size| size >= LEAST_WORDS)
}

/// With the loss taken in `pieces` chunks: the logits, and tensors derived from them, exist for one chunk at a time.
pub fn with_chunked_loss<'a>(trace: &Trace<'a>, vocabulary: u64, pieces: u64) -> Trace<'a> {
    resized(trace, |it| {
        let is_logits = follows_batch(it) && !it.is_gradient() && trace.dimensions(it).last() == Some(&vocabulary);
        it.span.bytes / if is_logits { pieces } else { 1 }
    })
}

/// Sharded over `cards`: each has its part of the weights, gradients and optimizer state. During a pass it also holds
/// two whole `blocks`, one block's gradients and their buffer, and all other weights with their gradients.
pub fn sharded<'a>(trace: &Trace<'a>, cards: u64, blocks: u64) -> Trace<'a> {
    let is_weight = |it: &&Tensor| it.named.purpose == Purpose::Weights && it.span.died > trace.end / 2;
    let by_size = grouped(trace.tensors.iter().filter(is_weight), |it| it.span.bytes);
    let gathered = |alike: &Vec<&Tensor>| {
        let count = alike.len() as u64;
        alike[0].span.bytes.saturating_mul(if count >= blocks { count / blocks * 4 } else { count * 2 })
    };
    let bytes = by_size.iter().map(gathered).fold(0, u64::saturating_add);
    let is_state =
        |it: &Tensor| matches!(it.named.purpose, Purpose::Weights | Purpose::OptimizerState) || it.is_gradient();
    let mut changed = resized(trace, |it| it.span.bytes / if is_state(it) { cards } else { 1 });
    let mut ends = trace.times(Moment::BackwardEnd).chain([NEVER]).peekable();
    let mut until = 0;
    for born in trace.times(Moment::Call) {
        if let Some(weight) = by_size.first().filter(|_| born > until) {
            while ends.next_if(|&end| end < born).is_some() {}
            until = ends.peek().copied().unwrap_or(NEVER);
            changed.tensors.push(weight[0].with_span(Span { born, died: until, bytes, scaling: Scaling::Fixed }));
        }
    }
    changed
}
