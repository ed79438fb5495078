//! The logic that only the `gpuleak` command needs, so that `libgpuleak.so` does not carry it.

#![forbid(unsafe_code)]

pub mod diff;
pub mod gate;
pub mod left_behind;
pub mod views;
