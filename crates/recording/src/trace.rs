//! Every tensor of a run under `gpuleak fit`, in order. Each event's first word has its kind in the lowest byte.

use crate::shape::MAX_RANK;
use crate::{RecordId, Shape};

/// The trace's size limit, 64 MiB.
pub const MAX_WORDS: usize = 8 << 20;

/// A point in a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The program called a model, from outside any other.
    Call = 16,
    /// A backward pass began.
    Backward,
    /// It ended.
    BackwardEnd,
    /// An optimizer's step ended.
    OptimizerEnd,
}

/// Tensors, shapes and modules are each numbered in the order in which they first come, from 1. 0 stands for none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A new tensor.
    Allocated {
        /// Its site.
        site: RecordId,
        /// The size of its block.
        bytes: u64,
        /// Its shape's number.
        shape: u32,
        /// The number of the innermost module that was being called.
        module: u32,
    },
    /// The tensor with this number was freed.
    Freed(u32),
    /// Defines the next shape number.
    Shape(Shape),
    /// See [`Moment`].
    Moment(Moment),
}

impl Event {
    /// Appends the event's words.
    pub fn encode(&self, words: &mut Vec<u64>) {
        match self {
            // Sizes have 40 bits, a site 25 and a shape 31.
            &Self::Allocated { site, bytes, shape, module } => words.extend([
                1 | u64::from(site.0) << 8 | u64::from(shape) << 33,
                bytes.min((1 << 40) - 1) | u64::from(module) << 40,
            ]),
            &Self::Freed(tensor) => words.push(2 | u64::from(tensor) << 8),
            Self::Shape(shape) => {
                words.push(3 | u64::from(shape.type_code()) << 8 | (shape.shape.len() as u64) << 16);
                words.extend(&shape.shape);
            }
            &Self::Moment(moment) => words.push(moment as u64),
        }
    }

    /// The next event. `None` at the end, or at a word that no writer makes.
    pub fn decode(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        const MOMENTS: [Moment; 4] = [Moment::Call, Moment::Backward, Moment::BackwardEnd, Moment::OptimizerEnd];
        let first = words.next()?;
        Some(match first as u8 {
            1 => {
                let (site, second) = (RecordId((first >> 8) as u32 & ((1 << 25) - 1)), words.next()?);
                let (shape, module) = ((first >> 33) as u32, (second >> 40) as u32);
                Self::Allocated { site, bytes: second & ((1 << 40) - 1), shape, module }
            }
            2 => Self::Freed((first >> 8) as u32),
            3 => {
                let rank = ((first >> 16) as usize).min(MAX_RANK);
                Self::Shape(Shape::of_pytorch(words.take(rank).collect(), (first >> 8) as u8))
            }
            kind => Self::Moment(MOMENTS.into_iter().find(|&moment| moment as u8 == kind)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Event, Moment, RecordId, Shape};

    #[test]
    fn events_come_back_as_they_went_in() {
        let events = [
            Event::Shape(Shape::of_pytorch(vec![64, 1 << 40], 15)),
            Event::Allocated { site: RecordId((1 << 25) - 8), bytes: 900 << 30, shape: 4_000_000, module: 70_000 },
            Event::Moment(Moment::OptimizerEnd),
            Event::Freed(4_000_000),
        ];
        let mut words = Vec::new();
        events.iter().for_each(|event| event.encode(&mut words));
        let mut words = words.into_iter();
        assert_eq!(std::iter::from_fn(|| Event::decode(&mut words)).collect::<Vec<_>>(), events);
    }
}
