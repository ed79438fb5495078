//! Finding objects by their class, for the frameworks that keep no list of their own arrays.

use super::heap::Seen;
use crate::python::api::{Gil, Object};
use foldhash::HashMap;

/// All that Python's collector tracks.
pub struct Tracked {
    gil: Gil,
    list: Object,
}

impl Tracked {
    pub fn now(gil: Gil) -> Option<Self> {
        Some(Self { gil, list: gil.loaded_module(c"gc")?.call(c"get_objects")? })
    }

    /// The objects whose class has one of these names, or derives from one that has.
    pub fn instances_of(&self, names: &[&str]) -> Vec<Object> {
        let (mut found, mut classes) = (Vec::new(), HashMap::default());
        Seen::of(&self.list).each_child_while(|object| {
            let class = object.class();
            if *classes.entry(class.object()).or_insert_with(|| class.ancestor(|name| names.contains(&name)).is_some())
            {
                found.extend(object.hold(self.gil));
            }
            true
        });
        found
    }

    /// The name of an object's own class.
    pub fn class_of(object: &Object) -> String {
        Seen::of(object).class().name().into()
    }
}
