//! Finding garbage the way the collector does, without collecting it.

use super::deadline::Deadline;
use super::heap::Seen;
use super::walk::STEPS_PER_CHECK;
use foldhash::{HashMap, HashSet};

/// The objects in the list `tracked` that nothing but each other, and that list, refers to. `None` if time ran out.
/// The others are added to `reachable`: what garbage refers to need not be garbage.
pub fn garbage(tracked: Seen, reachable: &mut HashSet<Seen>, deadline: Deadline) -> Option<Vec<Seen>> {
    let (mut steps, mut is_late) = (0usize, false);
    let mut in_time = || {
        steps += 1;
        is_late = is_late || steps.is_multiple_of(STEPS_PER_CHECK) && deadline.has_passed();
        (!is_late).then_some(())
    };
    let (mut candidates, mut from_outside) = (Vec::new(), HashMap::default());
    tracked.each_child_while(|object| {
        if !reachable.contains(&object) {
            candidates.push(object);
            from_outside.insert(object, i64::from(object.reference_count()) - 1);
        }
        in_time().is_some()
    });
    for object in &candidates {
        in_time()?;
        object.each_child_while(|child| {
            if let Some(count) = from_outside.get_mut(&child) {
                *count -= 1;
            }
            in_time().is_some()
        });
    }
    let mut alive: Vec<_> = from_outside.extract_if(|_, count| *count > 0).map(|(object, _)| object).collect();
    while let Some(object) = alive.pop() {
        in_time()?;
        reachable.insert(object);
        object.each_child_while(|child| {
            alive.extend(from_outside.remove(&child).map(|_| child));
            in_time().is_some()
        });
    }
    in_time()?;
    candidates.retain(|object| from_outside.contains_key(object));
    Some(candidates)
}
