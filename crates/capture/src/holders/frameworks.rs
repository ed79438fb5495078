//! What the frameworks say of themselves: their versions, and the caps on their pools.

use super::heap::Seen;
use super::tally::Tally;
use crate::driver;
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use crate::recorder::Recorder;
use gpuleak_recording::Layer;
use gpuleak_recording::notes::Framework;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

/// A module's variable, passing by its `__getattr__`.
fn global(gil: Gil, module: &CStr, name: &CStr) -> Option<Object> {
    Seen::of(&gil.loaded_module(module)?).module_dict()?.hold(gil)?.entry(name)
}

fn pytorch_cap(gil: Gil, device: u8, card_bytes: u64) -> Option<u64> {
    let fraction = global(gil, c"torch._C", c"_cuda_getMemoryFraction")?.apply(&gil.number(device.into())?)?.float()?;
    (fraction < 1.0).then_some((fraction * card_bytes as f64) as u64)
}

/// JAX's pool cap. From 0.12.1 it starts at 75% and may grow, unless a fraction is set. An XLA flag overrules both.
fn jax_cap(card_bytes: u64, version: Option<&str>, setting: impl Fn(&str) -> Option<String>) -> Option<u64> {
    let fraction = setting("XLA_CLIENT_MEM_FRACTION").or_else(|| setting("XLA_PYTHON_CLIENT_MEM_FRACTION"));
    let has_pool = setting("XLA_PYTHON_CLIENT_ALLOCATOR").is_none_or(|name| name == "default" || name == "bfc");
    let has_policy = setting("XLA_FLAGS").is_some_and(|flags| flags.contains("xla_gpu_memory_fraction_policy"));
    let usual = version.filter(|version| gpuleak_recording::is_before(version, [0, 12, 1])).map(|_| 0.75);
    let share: f64 = fraction.filter(|text| !text.is_empty()).map_or(usual, |text| text.trim().parse().ok())?;
    (has_pool && !has_policy).then_some((share * card_bytes as f64) as u64)
}

/// Only the current device is asked about, since some releases would make another one current to answer.
pub fn describe(gil: Gil, python: &Interpreter, recorder: &Recorder, tally: &Tally) -> Vec<Framework> {
    // A thread that has not used CUDA has no current device, and CUDA would give it the first.
    let only_the_first = || (recorder.devices().collect::<Vec<_>>() == [0]).then_some(0);
    let Some(device) =
        driver::current_device().or_else(only_the_first).filter(|_| recorder.captures.load(Relaxed) == 0)
    else {
        return Vec::new();
    };
    let describe = |(layer, module): (Layer, &CStr)| {
        let card_bytes = tally.has_arrays(layer, device).then(|| driver::describe(device).total_bytes)??;
        let version = global(gil, module, c"__version__").and_then(|text| Seen::of(&text).text(python.layout));
        let cap = match layer {
            Layer::PyTorch => pytorch_cap(gil, device, card_bytes),
            Layer::CuPy => {
                global(gil, c"cupy", c"_default_memory_pool").and_then(|it| it.call(c"get_limit")?.integer())
            }
            _ => jax_cap(card_bytes, version.as_deref(), |name| std::env::var(name).ok()),
        };
        Some(Framework {
            layer,
            version,
            caps: cap.filter(|&bytes| bytes > 0).map(|it| (device, it)).into_iter().collect(),
        })
    };
    let known = [(Layer::PyTorch, c"torch.version"), (Layer::CuPy, c"cupy"), (Layer::Jax, c"jax.version")];
    known.into_iter().filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn jax_has_a_cap_where_its_release_or_a_setting_gives_one() {
        let cap = |version, (name, value): (&str, &str)| {
            super::jax_cap(1000, Some(version), |asked| (asked == name).then(|| value.into()))
        };
        assert_eq!(
            ["0.4.38", "0.11.2", "0.12.1", "1.0.0"].map(|it| cap(it, ("", ""))),
            [Some(750), Some(750), None, None]
        );
        assert_eq!(cap("0.12.2", ("XLA_CLIENT_MEM_FRACTION", ".5")), Some(500));
        assert_eq!(cap("0.11.2", ("XLA_FLAGS", "--xla_gpu_memory_fraction_policy=0.9")), None);
    }
}
