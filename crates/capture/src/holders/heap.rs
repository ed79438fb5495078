//! Looking at objects without running any code or touching a reference count.

use crate::python::api::{Gil, Object, Raw};
use crate::python::layout::Layout;
use crate::python::object::{Text, TextBuffer, field};
use std::ffi::{CStr, c_char, c_int};

const TYPE: usize = 8;
const TYPE_NAME: usize = 24;
const TYPE_FLAGS: usize = 168;
const TYPE_TRAVERSE: usize = 184;
const TYPE_CLEAR: usize = 192;
const TYPE_MEMBERS: usize = 240;
const TYPE_BASE: usize = 256;
const TYPE_DICT: usize = 264;
const TYPE_IS_GC: usize = 328;
const TYPE_MRO: usize = 344;
const MEMBER_BYTES: usize = 40;

pub const IS_HEAP_TYPE: u64 = 1 << 9;
const HAS_GC: u64 = 1 << 14;
const IS_STRING: u64 = 1 << 28;
pub const IS_DICT: u64 = 1 << 29;
pub const IS_EXCEPTION: u64 = 1 << 30;
pub const IS_TYPE: u64 = 1 << 31;

/// An object that is alive for as long as no Python code runs, or for as long as something else holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seen(usize);

impl Seen {
    /// The number of the 4 KiB page that it starts in.
    pub fn page(self) -> usize {
        self.0 >> 12
    }

    /// # Safety
    /// The GIL must be held, and the result used only while the object is alive.
    pub unsafe fn new(address: usize) -> Option<Self> {
        (address != 0).then_some(Self(address))
    }

    pub fn of(object: &Object) -> Self {
        Self(object.raw() as usize)
    }

    pub fn address(self) -> usize {
        self.0
    }

    pub fn hold(self, gil: Gil) -> Option<Object> {
        // SAFETY: the object is alive.
        unsafe { gil.borrow(self.0 as Raw) }
    }

    pub fn reference_count(self) -> u32 {
        // SAFETY: every object starts with its count.
        unsafe { field(self.0, 0) }
    }

    pub fn class(self) -> Class {
        // SAFETY: every object has a type.
        Class(unsafe { field(self.0, TYPE) })
    }

    pub fn as_class(self) -> Option<Class> {
        self.class().is(IS_TYPE).then_some(Class(self.0))
    }

    /// Visits what the object refers to, as the collector sees it, until `visit` says false.
    pub fn each_child_while(self, mut visit: impl FnMut(Self) -> bool) {
        type Visit<'a> = &'a mut dyn FnMut(Seen) -> bool;
        type Traverse = extern "C" fn(usize, extern "C" fn(usize, *mut Visit) -> c_int, *mut Visit) -> c_int;

        extern "C" fn on_child(child: usize, visit: *mut Visit) -> c_int {
            // SAFETY: this is the pointer given below.
            c_int::from(child != 0 && !unsafe { (*visit)(Seen(child)) })
        }
        let class = self.class();
        // SAFETY: those slots have these types. Traversing an object that `tp_is_gc` disowns would abort.
        let (is_gc, traverse) = unsafe {
            (
                field::<Option<extern "C" fn(usize) -> c_int>>(class.0, TYPE_IS_GC),
                field::<Option<Traverse>>(class.0, TYPE_TRAVERSE),
            )
        };
        if let Some(traverse) =
            traverse.filter(|_| class.has_children() && is_gc.is_none_or(|is_gc| is_gc(self.0) != 0))
        {
            traverse(self.0, on_child, &mut (&mut visit as Visit));
        }
    }

    /// Drops all that the object refers to, as the collector does with garbage.
    ///
    /// # Safety
    /// The object must be held, and the program must never use it again.
    pub unsafe fn clear(self) -> Option<()> {
        // SAFETY: that slot has this type.
        unsafe { field::<Option<extern "C-unwind" fn(usize) -> c_int>>(self.class().0, TYPE_CLEAR) }
            .map(|clear| _ = clear(self.0))
    }

    /// The keys and values of a dictionary; none for any other object.
    pub fn entries(self, gil: Gil) -> impl Iterator<Item = (Self, Self)> {
        let (mut position, mut key, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the GIL is held and the object is alive; the function checks its type.
        std::iter::from_fn(move || unsafe {
            ((gil.api.PyDict_Next)(self.0 as Raw, &mut position, &mut key, &mut value) != 0)
                .then_some((Self(key as usize), Self(value as usize)))
        })
    }

    pub fn text(self, layout: &Layout) -> Option<String> {
        let mut buffer: TextBuffer = [0; _];
        // SAFETY: it is a string.
        self.class()
            .is(IS_STRING)
            .then(|| String::from_utf8_lossy(unsafe { Text::of(layout, self.0) }.encode(&mut buffer)).into_owned())
    }

    /// A module's globals.
    pub fn module_dict(self) -> Option<Self> {
        // SAFETY: a module's first field is its dictionary.
        self.class().ancestor(|name| name == "module").and_then(|_| unsafe { Self::new(field(self.0, 16)) })
    }

    /// What a weak proxy stands for, or else the object itself.
    pub fn behind_proxy(self) -> Option<Self> {
        if !matches!(self.class().name(), "weakproxy" | "weakref.ProxyType") || self.class().is(IS_HEAP_TYPE) {
            return Some(self);
        }
        // SAFETY: a weak reference's first field is its target, or `None`. A target with no count is being freed.
        unsafe { Self::new(field(self.0, 16)) }.filter(|target| target.reference_count() > 0)
    }

    /// The name and the address of the slot that holds `child`.
    pub fn slot_of(self, child: Self) -> Option<(String, usize)> {
        const HOLDS_OBJECT: c_int = 16;
        // SAFETY: a type's members end with a nameless one, and each lies inside its instances.
        self.class().ancestors().find_map(|class| unsafe {
            let first = Some(field::<usize>(class.0, TYPE_MEMBERS)).filter(|&first| first != 0)?;
            let mut members = (first..).step_by(MEMBER_BYTES).take_while(|&member| field::<usize>(member, 0) != 0);
            let member = members.find(|&member| {
                field::<c_int>(member, 8) == HOLDS_OBJECT && field::<usize>(self.0, field(member, 16)) == child.0
            })?;
            Some((CStr::from_ptr(field(member, 0)).to_string_lossy().into_owned(), self.0 + field::<usize>(member, 16)))
        })
    }
}

/// A type, which its instances keep alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class(usize);

impl Class {
    pub fn object(self) -> Seen {
        Seen(self.0)
    }

    pub fn is(self, flag: u64) -> bool {
        // SAFETY: every type has flags.
        unsafe { field::<u64>(self.0, TYPE_FLAGS) & flag != 0 }
    }

    pub fn has_children(self) -> bool {
        self.is(HAS_GC)
    }

    /// With its module for a type written in C, and without for one written in Python.
    pub fn name(&self) -> &str {
        // SAFETY: every type has a name.
        unsafe { CStr::from_ptr(field::<*const c_char>(self.0, TYPE_NAME)) }.to_str().unwrap_or_default()
    }

    /// Whether the type has this name. Quicker than comparing [`Self::name`].
    pub fn is_named(self, name: &CStr) -> bool {
        // SAFETY: every type has a name, of at least its terminator.
        unsafe {
            let own = field::<*const c_char>(self.0, TYPE_NAME);
            *own == *name.as_ptr() && CStr::from_ptr(own) == name
        }
    }

    /// The dictionaries of its own members and its bases'.
    pub fn dictionaries(self) -> impl Iterator<Item = Seen> {
        // SAFETY: a type keeps its dictionary alive, if it has one.
        self.ancestors().filter_map(|class| unsafe { Seen::new(field(class.0, TYPE_DICT)) })
    }

    /// The class and its bases in method resolution order. With a mixin, that is more than the chain of first bases.
    fn ancestors(self) -> impl Iterator<Item = Self> {
        let mut all = Vec::new();
        // SAFETY: a type keeps that tuple alive, if it has one.
        if let Some(order) = self.is(IS_HEAP_TYPE).then(|| unsafe { Seen::new(field(self.0, TYPE_MRO)) }).flatten() {
            // Traversal visits a tuple's elements from the last to the first.
            order.each_child_while(|class| {
                all.extend(class.as_class());
                true
            });
        }
        let first_bases = std::iter::successors(all.is_empty().then_some(self), |class| {
            // SAFETY: a type keeps its base alive.
            Some(Self(unsafe { field(class.0, TYPE_BASE) })).filter(|base| base.0 != 0)
        });
        all.into_iter().rev().chain(first_bases)
    }

    /// The type itself, or the nearest base, whose name fits.
    pub fn ancestor(self, fits: impl Fn(&str) -> bool) -> Option<Self> {
        self.ancestors().find(|class| fits(class.name()))
    }
}
