//! One reference that the program has, and how a trial gives it up.

use super::heap::Seen;
use crate::python::api::{Gil, Raw};
use crate::python::frames::TAG_BITS;
use crate::python::object::field;
use std::rc::Rc;

/// Something that the program could release, under its name.
#[derive(Clone)]
pub struct Handle {
    pub text: Rc<str>,
    /// The same name may stand for a variable of several threads or calls.
    pub references: Vec<Reference>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reference {
    /// All that a container, a cell or a traceback refers to.
    Contents(Seen),
    /// The word at this address: a local variable, or an attribute in a slot.
    Slot(usize),
    /// The first entry of a dictionary that has this value.
    Entry { dictionary: Seen, value: Seen },
}

/// What a slot refers to.
///
/// # Safety
/// The GIL must be held, and `slot` must be the address of a live frame's local or a live object's member.
pub unsafe fn in_slot(slot: usize) -> Option<Seen> {
    // SAFETY: as the caller promises.
    unsafe { Seen::new(field::<usize>(slot, 0) & !TAG_BITS) }
}

impl Reference {
    /// The object that the reference lies in, where that is known.
    pub fn container(self) -> Option<Seen> {
        match self {
            Self::Contents(object) | Self::Entry { dictionary: object, .. } => Some(object),
            Self::Slot(_) => None,
        }
    }

    /// Gives up the reference, which may run the program's finalizers.
    ///
    /// # Safety
    /// Only for a sealed copy, in which nothing has been released since the walk that found this.
    pub unsafe fn release(self, gil: Gil) -> Option<()> {
        // SAFETY: the GIL is held and the objects are alive. An empty slot is a variable that was deleted.
        unsafe {
            match self {
                Self::Contents(object) => object.hold(gil).map(|_held| object.clear())?,
                Self::Slot(slot) => {
                    let value = (slot as *mut usize).replace(0);
                    (value & TAG_BITS == 0).then(|| (gil.api.Py_DecRef)(value as Raw))
                }
                Self::Entry { dictionary, value } => {
                    let (key, _) = dictionary.entries(gil).find(|&(_, other)| other == value)?;
                    let (dictionary, key, none) = (dictionary.hold(gil)?, key.hold(gil)?, gil.own(gil.none())?);
                    gil.own_status((gil.api.PyDict_SetItem)(dictionary.raw(), key.raw(), none.raw()))
                }
            }
        }
    }
}
