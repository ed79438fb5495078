//! The shape, module and autograd node of each site's largest array.

use crate::{RecordId, Shape};
use serde::{Deserialize, Serialize};

/// The largest arrays of the sites that have held most.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shapes {
    /// Counts these notes, so that a reader can pick the latest.
    pub number: u64,
    /// In no order.
    pub sites: Vec<SiteShape>,
}

/// One of PyTorch's modules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleName {
    /// As `named_modules()` gives it, and so empty for a whole model.
    pub path: String,
    /// The name of its class.
    pub class: String,
}

impl ModuleName {
    /// A name that covers both, with `*` where their paths differ.
    pub fn or(&self, other: &Self) -> Self {
        let [own, others] = [self, other].map(|name| name.path.split('.').collect::<Vec<_>>());
        let mut parts: Vec<_> =
            own.iter().zip(&others).map(|(&own, &other)| if own == other { own } else { "*" }).collect();
        if own.len() != others.len() {
            parts.truncate(parts.iter().take_while(|&&part| part != "*").count());
            parts.push("*");
        }
        Self { path: parts.join("."), class: self.class.clone() }
    }
}

/// A site's largest array.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteShape {
    /// The site.
    pub site: RecordId,
    /// When this was noted, in allocations.
    pub clock: u64,
    /// The size of its block.
    pub bytes: u64,
    /// The clock and the size of the site's previous largest array.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former: Option<(u64, u64)>,
    /// None for memory that a library took without making an array of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    /// The innermost module that was being called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleName>,
    /// The type of the autograd node that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::ModuleName;

    #[test]
    fn modules_that_share_a_stack_share_a_name() {
        let name = |path: &str| ModuleName { path: path.into(), class: String::new() };
        let both = |one, other| name(one).or(&name(other)).path;
        assert_eq!(both("stages.first.conv", "stages.last.conv"), "stages.*.conv");
        assert_eq!([both("net.a.b", "net.c"), both("head", "head")], ["net.*", "head"]);
    }
}
