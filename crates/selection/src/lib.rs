//! Cargo does not tell a build script which other packages it is building, but it does merge their features. Only the
//! library's package asks for this crate's `library` feature.

/// False under `cargo install`, which builds the command alone.
pub const INCLUDES_LIBRARY: bool = cfg!(feature = "library");
