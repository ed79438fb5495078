//! What a program may call itself.

mod for_python;
mod marks;

pub use marks::store_early_marks;
