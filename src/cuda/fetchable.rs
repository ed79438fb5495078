//! The driver's functions by their addresses, for pointers that a program fetched before gpuleak attached.

use super::{resolver, table};
use foldhash::HashMap;
use gpuleak_capture::driver;
use gpuleak_capture::hook::Entry;
use gpuleak_capture::sys::modules;
use std::ffi::CString;
use std::ops::RangeInclusive;

/// The functions by address, each with its table row. None is for one that may use memory, and has no row.
pub struct Fetchable(HashMap<usize, Option<&'static Entry>>);

impl Fetchable {
    pub fn find() -> Option<Self> {
        let exports = modules::with_module_at(driver::symbol(c"cuInit")?, |module| module.exports())?;
        let is_unknown_use =
            |name: &[u8]| CString::new(name).is_ok_and(|name| super::unknown_use_wrapper(&name).is_some());
        let unknown = exports.iter().filter(|(name, _)| is_unknown_use(name)).map(|(_, &address)| (address, None));
        let exported =
            || table::driver_entries().filter_map(|it| Some((*exports.get(it.symbol.to_bytes())?, Some(it))));
        // The resolver may answer with a function that is not exported.
        let resolved = exported().filter_map(|(_, entry)| Some((resolver::resolved(entry?)?, entry)));
        Some(Self(unknown.chain(resolved).chain(exported()).collect()))
    }

    /// The range from the lowest function's address to the highest.
    pub fn addresses(&self) -> RangeInclusive<usize> {
        self.0.keys().copied().min().unwrap_or(usize::MAX)..=self.0.keys().copied().max().unwrap_or(0)
    }

    /// The wrapper to put in place of a pointer, if it points to one of these functions.
    pub fn wrap(&self, real: usize) -> Option<usize> {
        Some(self.0.get(&real)?.map_or_else(|| super::hidden_uses::wrap_unknown(real), |entry| entry.wrap(real)))
    }
}
