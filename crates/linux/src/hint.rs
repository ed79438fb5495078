//! Telling the compiler which way a branch goes.
//!
//! Between two hooks, a framework runs enough code to make the processor forget them. Code that runs straight on is
//! fetched again from fewer cache lines, and needs no predicted jump.

/// Marks the path that calls it as rare, so that the usual one runs straight on.
#[cold]
#[inline(always)]
pub fn rare_path() {}

/// The same condition, marked as seldom true.
#[inline(always)]
pub fn rarely(condition: bool) -> bool {
    if condition {
        rare_path();
        true
    } else {
        false
    }
}
