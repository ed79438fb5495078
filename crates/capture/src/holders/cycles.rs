//! Finding garbage the way the collector does, without collecting it.

use super::deadline::Deadline;
use super::deadline::STEPS_PER_CHECK;
use super::heap::{IS_TYPE, Seen};
use super::seen_set::SeenSet;
use foldhash::HashMap;

/// Splits `starts` and what they lead to into the objects that only each other refer to, and the rest. `None` if time
/// ran out. A reference from any other object counts as one from outside, so nothing is wrongly called garbage.
pub fn garbage(starts: Vec<Seen>, reachable: &SeenSet, deadline: Deadline) -> Option<(Vec<Seen>, Vec<Seen>)> {
    let (mut steps, mut is_late) = (0usize, false);
    let mut in_time = || {
        steps += 1;
        is_late = is_late || steps.is_multiple_of(STEPS_PER_CHECK) && deadline.has_passed();
        (!is_late).then_some(())
    };
    let count_of = |object: Seen| i64::from(object.reference_count());
    let mut from_outside: HashMap<_, _> = starts.iter().map(|&object| (object, count_of(object))).collect();
    let (mut candidates, mut expanded) = (starts, 0);
    while let Some(&object) = candidates.get(expanded) {
        in_time()?;
        expanded += 1;
        object.each_child_while(|child| {
            if child.class().has_children() && !child.class().is(IS_TYPE) && !reachable.contains(&child) {
                let new = || {
                    candidates.push(child);
                    count_of(child)
                };
                *from_outside.entry(child).or_insert_with(new) -= 1;
            }
            in_time().is_some()
        });
    }
    let mut alive: Vec<_> = from_outside.extract_if(|_, count| *count > 0).map(|(object, _)| object).collect();
    while let Some(object) = alive.pop() {
        in_time()?;
        object.each_child_while(|child| {
            alive.extend(from_outside.remove(&child).map(|_| child));
            in_time().is_some()
        });
    }
    in_time()?;
    Some(candidates.into_iter().partition(|object| from_outside.contains_key(object)))
}
