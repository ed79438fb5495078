//! Containers with a limit, which tells a cache that is still filling from a leak.

use super::heap::{IS_DICT, Seen};
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};
use gpuleak_recording::notes::Bound;
use std::ffi::CStr;

/// The classes that keep their entries in a container of their own, and the attribute that has its limit.
const LIMITS: [(&str, &CStr); 2] = [("Queue", c"maxsize"), ("Cache", c"_Cache__maxsize")];

pub fn is_lru_cache(object: Seen) -> bool {
    object.class().is_named(c"functools._lru_cache_wrapper")
}

fn entries_of(gil: Gil, container: Seen) -> u64 {
    if container.class().is(IS_DICT) {
        return container.entries(gil).count() as u64;
    }
    let mut count = 0;
    container.each_child_while(|child| {
        count += u64::from(child != container.class().object());
        true
    });
    count
}

fn bound(limit: &Object, entries: u64) -> Option<Bound> {
    let most_entries = Seen::of(limit).class().is_named(c"int").then(|| limit.integer())??;
    // A container over its limit is not really bounded. Allow one extra entry, which may be there for a moment.
    (most_entries < 1 << 62 && most_entries > 0 && entries <= most_entries + 1)
        .then_some(Bound { entries, most_entries })
}

/// `cache_info()` would run Python code, but from 3.9 the limit is in the closure of `cache_parameters`.
fn of_lru_cache(gil: Gil, python: &Interpreter, wrapper: Seen) -> Option<Bound> {
    let function = wrapper.hold(gil)?.attributes()?.entry(c"cache_parameters")?;
    let names = Seen::of(&function).class().is_named(c"function").then(|| function.attribute(c"__code__"))??;
    let is_limit = |name: Object| Seen::of(&name).text(python.layout).is_some_and(|name| name == "maxsize");
    let index = names.attribute(c"co_freevars")?.elements().position(is_limit)?;
    let limit = function.attribute(c"__closure__")?.elements().nth(index)?.attribute(c"cell_contents")?;
    let (own, mut entries) = (Seen::of(&wrapper.hold(gil)?.attributes()?), 0);
    wrapper.each_child_while(|child| {
        entries = entries.max(if child.class().is(IS_DICT) && child != own { entries_of(gil, child) } else { 0 });
        true
    });
    bound(&limit, entries)
}

/// The bound of `container`, which is an attribute of `owner`.
pub fn of(gil: Gil, python: &Interpreter, container: Seen, owner: Option<Seen>) -> Option<Bound> {
    if is_lru_cache(container) {
        return of_lru_cache(gil, python, container);
    }
    let own = || {
        let limit =
            container.class().is_named(c"collections.deque").then(|| container.hold(gil)?.attribute(c"maxlen"))??;
        bound(&limit, entries_of(gil, container))
    };
    let owners = || {
        let (_, name) = LIMITS
            .iter()
            .find(|(class, _)| owner.is_some_and(|it| it.class().ancestor(|name| name == *class).is_some()))?;
        bound(&owner?.hold(gil)?.attributes()?.entry(name)?, entries_of(gil, container))
    };
    own().or_else(owners)
}
