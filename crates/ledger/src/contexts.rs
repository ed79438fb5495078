//! Which context owns a block.

use crate::Map;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What takes a block away when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// No context: stream-ordered memory outlives them all.
    Process,
    /// A device's primary context. Green contexts are views of it.
    Primary(u8),
    /// A context from `cuCtxCreate`, by a number of our own, since CUDA reuses handles.
    Created(u32),
}

#[derive(Clone, Copy)]
struct Created {
    number: u32,
    references: u32,
}

/// The contexts that the program created. Any other handle belongs to a primary context.
#[derive(Default)]
pub struct Contexts {
    created: Map<u64, Created>,
    count: AtomicU32,
}

impl Contexts {
    /// Notes a context from `cuCtxCreate`.
    pub fn create(&self, handle: u64) {
        self.created.insert(handle, Created { number: self.count.fetch_add(1, Relaxed), references: 1 });
    }

    /// Notes a `cuCtxAttach`.
    pub fn attach(&self, handle: u64) {
        self.created.entry(handle).and_modify(|context| context.references += 1);
    }

    /// The owner of what is allocated while the context that `handle` gives is current on `device`.
    pub fn owner(&self, handle: impl FnOnce() -> Option<u64>, device: Option<u8>) -> Owner {
        let created = (self.count.load(Relaxed) > 0).then(|| self.created.get(&handle()?)).flatten();
        created.map(|context| Owner::Created(context.number)).or(device.map(Owner::Primary)).unwrap_or(Owner::Process)
    }

    /// Takes out a context that is about to be destroyed.
    pub fn take(&self, handle: u64) -> Option<Owner> {
        self.created.remove(&handle).map(|(_, context)| Owner::Created(context.number))
    }

    /// Drops a reference for `cuCtxDetach`, and takes the context out if that was the last.
    pub fn detach(&self, handle: u64) -> Option<Owner> {
        let last = self.created.remove_if_mut(&handle, |_, context| {
            context.references -= 1;
            context.references == 0
        });
        last.map(|(_, context)| Owner::Created(context.number))
    }

    /// Undoes [`Self::take`] or [`Self::detach`] after the call failed.
    pub fn put_back(&self, handle: u64, taken: Option<Owner>) {
        match taken {
            Some(Owner::Created(number)) => drop(self.created.insert(handle, Created { number, references: 1 })),
            _ => self.attach(handle),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Contexts, Owner};

    #[test]
    fn a_reused_handle_is_another_owner() {
        let contexts = Contexts::default();
        contexts.create(5);
        let first = contexts.owner(|| Some(5), Some(0));
        assert_eq!(contexts.take(5), Some(first));
        assert_eq!(contexts.owner(|| Some(5), Some(0)), Owner::Primary(0));
        contexts.create(5);
        assert_ne!(contexts.owner(|| Some(5), Some(0)), first);
    }

    #[test]
    fn only_the_last_detach_destroys() {
        let contexts = Contexts::default();
        contexts.create(5);
        contexts.attach(5);
        assert_eq!(contexts.detach(5), None);
        assert_eq!(contexts.detach(5), Some(Owner::Created(0)));
    }
}
