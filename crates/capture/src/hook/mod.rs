//! What every hook needs: the real function behind its symbol, and the call on its way there.

mod call;
mod symbol;

pub use call::{Call, Out};
pub use symbol::{Entry, Provider, Wrapper};
