//! Advice about a pool's settings that is not followed already, that this version takes, and that hides none of the user's.

use gpuleak_recording::Layer;

/// What the environment had when memory ran out.
pub struct Settings<'a>(pub &'a [(String, String)]);

impl Settings<'_> {
    fn first_of<'n>(&self, names: &[&'n str]) -> Option<(&'n str, &str)> {
        names.iter().find_map(|&name| Some((name, self.0.iter().find(|(known, _)| known == name)?.1.trim())))
    }

    fn is_followed(&self, advice: &str) -> bool {
        self.0.iter().any(|(name, value)| {
            advice.to_lowercase().contains(&format!("{name}={value}").to_lowercase()) && !value.is_empty()
        })
    }

    /// Whether PyTorch's allocator has this option.
    pub fn pytorch_has(&self, option: &str) -> bool {
        self.first_of(Layer::PyTorch.facts().settings).is_some_and(|(_, value)| value.replace(' ', "").contains(option))
    }

    pub fn against_hoarding(&self, pool: Layer) -> String {
        let advice = pool.facts().against_hoarding;
        // JAX refuses to start with both names set.
        let fraction = self.first_of(&["XLA_PYTHON_CLIENT_MEM_FRACTION"]).map_or("XLA_CLIENT_MEM_FRACTION", |it| it.0);
        match (pool, self.is_followed(advice)) {
            (Layer::Jax, true) => format!("Lower {fraction}, since JAX never gives back what it has taken."),
            (Layer::Jax, false) => format!("{} Or lower {fraction}.", advice),
            (_, true) => format!("Limit {}'s pool, or run its work in a process of its own.", pool.title()),
            (_, false) => advice.into(),
        }
    }

    pub fn against_fragmentation(&self, pool: Layer, version: Option<&str>) -> String {
        let (advice, by_hand) = (pool.facts().against_fragmentation, Layer::Cuda.facts().against_fragmentation);
        if pool != Layer::PyTorch {
            return if self.is_followed(advice) { by_hand } else { advice }.into();
        }
        let is_old = version.is_some_and(|version| version.starts_with("1.") || version.starts_with("2.0."));
        let (key, option) = if is_old {
            ("max_split_size_mb", "max_split_size_mb:128")
        } else {
            ("expandable_segments:True", "expandable_segments:True")
        };
        if self.pytorch_has(key) || self.pytorch_has("backend:cudaMallocAsync") {
            return by_hand.into();
        }
        // The older name hides all of the newer one, which some releases ignore.
        let (name, value) = self.first_of(pool.facts().settings).unwrap_or(("PYTORCH_CUDA_ALLOC_CONF", ""));
        let kept = value.split(',').filter(|it| !it.trim().is_empty() && !it.contains("expandable_segments"));
        let options: Vec<_> = kept.chain([option]).collect();
        format!("Set {name}={}{}.", options.join(","), if version.is_none() { " (PyTorch 2.1 or later)" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::{Layer, Settings};

    fn advice(name: &str, value: &str, version: &str) -> String {
        Settings(&[(name.into(), value.into())]).against_fragmentation(Layer::PyTorch, Some(version))
    }

    #[test]
    fn pytorchs_option_joins_the_users_own_and_fits_the_version() {
        let joined = advice("PYTORCH_ALLOC_CONF", "per_process_memory_fraction:0.5", "2.16.0");
        assert_eq!(joined, "Set PYTORCH_ALLOC_CONF=per_process_memory_fraction:0.5,expandable_segments:True.");
        assert_eq!(advice("", "", "1.13.1"), "Set PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128.");
        assert!(!advice("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments: True", "2.11.0").contains("expandable"));
    }

    #[test]
    fn what_is_set_already_is_not_advised() {
        let set = [
            ("XLA_PYTHON_CLIENT_PREALLOCATE", "False"),
            ("XLA_PYTHON_CLIENT_MEM_FRACTION", ".9"),
            ("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
        ];
        let set = set.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert!(Settings(&set).against_hoarding(Layer::Jax).starts_with("Lower XLA_PYTHON_CLIENT_MEM_FRACTION,"));
        assert!(!Settings(&set).against_hoarding(Layer::TensorFlow).contains("GROWTH"));
    }
}
