//! The calls that empty a store which no variable of the program's stands for.

use crate::python::api::Gil;
use gpuleak_recording::notes::Purge;
use std::ffi::CStr;

/// Each purge, a module that is loaded wherever it can have an effect, and the methods to call on that in turn.
const CALLS: [(Purge, &CStr, &[&CStr]); 5] = [
    (Purge::Garbage, c"gc", &[c"collect"]),
    (Purge::AutocastCache, c"torch._C", &[c"clear_autocast_cache"]),
    (Purge::JitCache, c"jax", &[c"clear_caches"]),
    (Purge::FftPlans, c"cupy.fft._cache", &[c"get_plan_cache", c"clear"]),
    (Purge::CompiledGraphs, c"torch._dynamo", &[c"reset"]),
];

/// The purges whose modules this program has loaded.
pub fn available(gil: Gil) -> impl Iterator<Item = Purge> {
    CALLS.into_iter().filter(move |(_, module, _)| gil.loaded_module(module).is_some()).map(|(purge, ..)| purge)
}

/// Calls a purge. Only for a sealed copy.
pub fn call(gil: Gil, purge: Purge) -> Option<()> {
    let (_, module, methods) = CALLS.into_iter().find(|&(known, ..)| known == purge)?;
    methods.iter().try_fold(gil.loaded_module(module)?, |object, method| object.call(method)).map(drop)
}
