//! Finding garbage the way the collector does, without collecting it.

use super::heap::Seen;
use super::walk::STEPS_PER_CHECK;
use foldhash::{HashMap, HashSet};
use std::time::Instant;

/// The objects in the list `tracked` that nothing but each other, and that list, refers to. `None` if time ran out.
pub fn garbage(tracked: Seen, reachable: &HashSet<Seen>, deadline: Instant) -> Option<Vec<Seen>> {
    let mut steps = 0usize;
    let mut in_time = || {
        steps += 1;
        (!steps.is_multiple_of(STEPS_PER_CHECK) || Instant::now() < deadline).then_some(())
    };
    let mut candidates = Vec::new();
    tracked.each_child(|object| candidates.extend((!reachable.contains(&object)).then_some(object)));
    let mut from_outside: HashMap<_, _> =
        candidates.iter().map(|&object| (object, i64::from(object.reference_count()) - 1)).collect();
    for object in &candidates {
        in_time()?;
        object.each_child(|child| _ = from_outside.get_mut(&child).map(|count| *count -= 1));
    }
    let mut alive: Vec<_> = from_outside.extract_if(|_, count| *count > 0).map(|(object, _)| object).collect();
    while let Some(object) = alive.pop() {
        in_time()?;
        object.each_child(|child| alive.extend(from_outside.remove(&child).map(|_| child)));
    }
    candidates.retain(|object| from_outside.contains_key(object));
    Some(candidates)
}
