//! A list that only grows, so that neither a fork nor a signal can leave it locked.

use once_cell::race::OnceBox;

pub struct GrowingList<T>(OnceBox<(T, GrowingList<T>)>);

impl<T> GrowingList<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.get(), |(_, rest)| rest.0.get()).map(|(item, _)| item)
    }

    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// Appends what `new` makes, unless an item `is_same`. `is_same` must be true of the new item.
    pub fn add(&self, is_same: impl Fn(&T) -> bool, new: impl Fn() -> T) {
        let mut list = self;
        loop {
            let (item, rest) = list.0.get_or_init(|| Box::new((new(), Self::new())));
            if is_same(item) {
                return;
            }
            list = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::GrowingList;

    #[test]
    fn racing_threads_add_each_item_once() {
        let list = GrowingList::new();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..100).for_each(|number| list.add(|&item| item == number, || number)));
            }
        });
        assert!(list.iter().copied().eq(0..100));
    }
}
