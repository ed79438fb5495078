//! What a program may call itself.

mod for_python;
mod marks;
