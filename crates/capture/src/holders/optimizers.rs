//! Which of the weights that take gradients are in one of PyTorch's optimizers.

use super::heap::Seen;
use crate::python::api::Gil;
use foldhash::HashSet;

/// The parameters of the optimizers that a walk has met.
#[derive(Default)]
pub struct Optimized(HashSet<Seen>);

impl Optimized {
    /// Reads only dictionaries and lists, so that no Python code runs.
    pub fn add(&mut self, gil: Gil, optimizer: Seen) -> Option<()> {
        let groups = optimizer.hold(gil)?.attributes()?.entry(c"param_groups")?;
        Seen::of(&groups).each_child_while(|group| {
            let is_dictionary = group.class().is_named(c"dict");
            if let Some(parameters) = group.hold(gil).filter(|_| is_dictionary).and_then(|it| it.entry(c"params")) {
                Seen::of(&parameters).each_child_while(|parameter| {
                    self.0.insert(parameter);
                    true
                });
            }
            true
        });
        Some(())
    }

    /// The bytes of the `weights` that no optimizer has. 0 if none is in an optimizer, which may then work on copies.
    pub fn bytes_left_out(&self, weights: &[(Seen, u64)]) -> u64 {
        let (inside, outside): (Vec<_>, Vec<_>) = weights.iter().partition(|(weight, _)| self.0.contains(weight));
        if inside.is_empty() { 0 } else { outside.iter().map(|&(_, bytes)| bytes).sum() }
    }
}
