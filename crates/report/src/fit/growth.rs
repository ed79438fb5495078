//! How each tensor follows a setting, from two runs with different values of it.

use super::batch::is_data;
use super::replay::{Scaling, Span};
use super::trace::{Tensor, Trace};
use crate::named::{NamedRecording, NamedSite};
use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::Growth;
use gpuleak_recording::trace::Event;
use gpuleak_recording::{RecordId, Shape};
use std::hash::BuildHasher;

/// How far an exponent may be from a whole number and still count as that power, since sizes are padded and rounded.
const POWER_SLACK: f64 = 0.3;
const HIGHEST_POWER: f64 = 4.0;
/// A shape's counterpart in the other run is sought this many places before and after its own.
const REACH: usize = 32;

/// One of the shapes that a stack makes. A workspace has its bytes as its only dimension.
struct Made {
    dimensions: Vec<u64>,
    /// The sites that make this shape, each with the tensor's bytes.
    tensors: Vec<(RecordId, u64)>,
}

/// A run's shapes, with stacks that are the same from run to run.
pub struct Outline {
    value: u64,
    /// For each stack, type and rank, the shapes in order of first appearance. They are not counted, since runs differ
    /// in their numbers of steps, evaluations and chunks.
    by_stack: HashMap<u64, Vec<Made>>,
}

fn stack_of(run: &NamedRecording, named: NamedSite) -> u64 {
    let lines: Vec<_> = named.located.stack.iter().map(|frame| (&frame.file, frame.line)).collect();
    let node = run.shape_of(named.site).and_then(|noted| noted.node.as_ref());
    FixedState::default().hash_one((lines, named.site.kind.backward, named.site.kind.device, node))
}

impl Outline {
    /// The outline of a run that had this `value` of the setting.
    pub(crate) fn of(run: &NamedRecording, value: u64) -> Self {
        let stacks: HashMap<_, _> = run.sites().map(|named| (named.site.id, stack_of(run, named))).collect();
        let (mut by_stack, mut shapes) = (HashMap::<_, Vec<Made>>::default(), Vec::new());
        let (mut known, mut positions) = (HashSet::default(), HashMap::default());
        for event in run.recording.trace() {
            match event {
                Event::Shape(shape) => shapes.push(shape),
                Event::Allocated { site, bytes, shape, .. } if known.insert((site, bytes, shape)) => {
                    let shape = shapes.get((shape as usize).wrapping_sub(1)).filter(|it| it.bytes().is_some());
                    let bytes = shape.and_then(Shape::bytes).unwrap_or(bytes).min(bytes);
                    let dimensions = shape.map_or(vec![bytes], |it| it.shape.clone());
                    let kind = (stacks.get(&site), shape.map(|it| &it.dtype), dimensions.len());
                    let stack = FixedState::default().hash_one(kind);
                    let made = by_stack.entry(stack).or_default();
                    let position = *positions.entry((stack, dimensions.clone())).or_insert_with(|| {
                        made.push(Made { dimensions, tensors: Vec::new() });
                        made.len() - 1
                    });
                    made[position].tensors.push((site, bytes));
                }
                _ => {}
            }
        }
        Self { value, by_stack }
    }

    /// How this run's tensors grew from those of a run with a smaller value. One without a counterpart is left out.
    pub fn growth_from(&self, smaller: &Self) -> Vec<Growth> {
        let (share, mut all) = (smaller.value as f64 / self.value as f64, Vec::new());
        for (own, others) in self.by_stack.iter().filter_map(|(stack, own)| Some((own, smaller.by_stack.get(stack)?))) {
            for (position, made) in own.iter().enumerate() {
                let position = position.min(others.len() - 1);
                let near = (0..=REACH).flat_map(|by| [Some(position + by), position.checked_sub(by)]).flatten();
                let found =
                    near.filter_map(|it| others.get(it)).find_map(|it| law(&made.dimensions, &it.dimensions, share));
                let Some((part, power)) = found else { continue };
                all.extend(made.tensors.iter().map(|&(site, bytes)| Growth(site, bytes, part, power)));
            }
        }
        all.sort_by(|one, other| {
            (one.0, one.1, one.3).cmp(&(other.0, other.1, other.3)).then(one.2.total_cmp(&other.2))
        });
        all
    }
}

/// The share of a tensor that scales with the setting, and by which power, given its shape `smaller` at `share` times
/// the setting. None if a dimension neither stays nor follows a power, since the two are then different tensors.
fn law(dimensions: &[u64], smaller: &[u64], share: f64) -> Option<(f32, u8)> {
    let (mut ratio, mut power) = (1.0, 0.0);
    for (&own, &other) in dimensions.iter().zip(smaller).filter(|(own, other)| own != other) {
        let exponent = (other as f64 / own as f64).ln() / share.ln();
        let nearest = exponent.round().max(0.0);
        ((exponent - nearest).abs() <= POWER_SLACK).then_some(())?;
        // A dimension that differs only a little follows the data, as a padded length does.
        if nearest > 0.0 {
            (ratio, power) = (ratio * other as f64 / own as f64, power + nearest);
        }
    }
    let part = (1.0 - ratio) / (1.0 - share.powf(power.max(1.0)));
    (power <= HIGHEST_POWER).then_some((part as f32, power.max(1.0) as u8))
}

/// Sets each tensor's scaling by one trace alone: the data follows the power that its shapes suggest, and so does a model
/// that has the value as a width. Returns nothing where no shape has the value.
pub fn guess(trace: &mut Trace, value: u64) -> Option<()> {
    let times = |it: &Tensor| trace.dimensions(it).iter().filter(|&&size| size == value).count() as u8;
    let most = |wanted: bool| trace.tensors.iter().filter(|it| is_data(it) == wanted).map(times).max().unwrap_or(0);
    let (of_data, of_model) = (Some(most(true)).filter(|&power| power > 0)?, most(false));
    *trace = trace.with_spans(|_, it| {
        let scaling = match is_data(it) {
            _ if trace.is_optional(it) => Scaling::Optional,
            true => Scaling::Power(1.0, of_data),
            false if of_model > 1 => Scaling::Power(1.0, of_model),
            false => Scaling::Fixed,
        };
        Span { scaling, ..it.span }
    });
    Some(())
}

/// Sets each tensor's scaling. Where two of one site and size differ, the faster growth holds for both.
pub fn mark(trace: &mut Trace, growth: &[Growth]) {
    let laws: HashMap<_, _> =
        growth.iter().map(|&Growth(site, bytes, part, power)| ((site, bytes), (part, power))).collect();
    let marked = trace.with_spans(|_, it| {
        let scaling = match laws.get(&(it.named.site.id, it.span.bytes)) {
            _ if trace.is_optional(it) => Scaling::Optional,
            Some(&(part, power)) if part > 0.0 => Scaling::Power(part, power),
            Some(_) => Scaling::Fixed,
            None => Scaling::Unsure,
        };
        Span { scaling, ..it.span }
    });
    *trace = marked;
}

#[cfg(test)]
mod tests {
    use super::{Made, Outline, law};
    use gpuleak_recording::RecordId;

    #[test]
    fn a_shape_follows_the_powers_of_its_dimensions() {
        let halved = |smaller: [u64; 2]| law(&[64, 64], &smaller, 0.5);
        assert_eq!(
            [[64, 64], [32, 64], [32, 32], [16, 32]].map(halved),
            [(0.0, 1), (1.0, 1), (1.0, 2), (1.0, 3)].map(Some)
        );
        assert_eq!([[32, 60], [48, 64], [128, 32], [1, 64]].map(halved), [Some((1.0, 1)), None, None, None]);
        assert_eq!(law(&[129, 129], &[65, 65], 0.5).map(|it| it.1), Some(2));
    }

    #[test]
    fn a_last_short_batch_is_not_taken_for_growth() {
        let outline = |value, shapes: &[[u64; 2]]| {
            let made =
                |it: &[u64; 2]| Made { dimensions: it.into(), tensors: vec![(RecordId::default(), it[0] * it[1])] };
            Outline { value, by_stack: [(0, shapes.iter().map(made).collect())].into_iter().collect() }
        };
        let larger = outline(17, &[[17, 100], [17, 400], [300, 300], [5, 100]]);
        let growth = larger.growth_from(&outline(16, &[[3, 3], [16, 100], [16, 400], [300, 300]]));
        let laws: Vec<_> = growth.iter().map(|it| (it.1, it.2, it.3)).collect();
        assert_eq!(laws, [(1700, 1.0, 1), (6800, 1.0, 1), (90_000, 0.0, 1)]);
    }
}
