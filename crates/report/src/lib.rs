//! From recordings to answers: [`symbols`] names the stacks, [`diagnosis`] judges them, and [`views`] shows the result.

#![forbid(unsafe_code)]

mod announce;
pub mod diagnosis;
pub mod diff;
pub mod gate;
pub mod left_behind;
pub mod model;
pub mod symbols;
pub mod time;
pub mod views;

pub use announce::{Delivery, Occasion, announce};
pub use views::words::printable;
