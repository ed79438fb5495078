//! A set of objects that grows a part at a time. Rehashing one large table would be a step that the deadline cannot cut
//! short.

use super::heap::Seen;
use foldhash::HashSet;

const PARTS: usize = 64;

pub struct SeenSet([HashSet<Seen>; PARTS]);

impl Default for SeenSet {
    fn default() -> Self {
        Self(std::array::from_fn(|_| HashSet::default()))
    }
}

impl SeenSet {
    pub fn contains(&self, object: &Seen) -> bool {
        self.0[object.page() % PARTS].contains(object)
    }

    pub fn insert(&mut self, object: Seen) -> bool {
        self.0[object.page() % PARTS].insert(object)
    }

    pub fn remove(&mut self, object: &Seen) {
        self.0[object.page() % PARTS].remove(object);
    }

    pub fn extend(&mut self, objects: impl IntoIterator<Item = Seen>) {
        objects.into_iter().for_each(|object| _ = self.insert(object));
    }
}
