//! The part of CPython's C API that gpuleak calls. Nearly all of it needs the GIL. It is the same from 3.6 on.

use crate::sys::lookup;
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

/// A `PyObject *`.
pub type Raw = *mut c_void;

macro_rules! api {
    ($($name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C-unwind" fn($($type),*) $(-> $result)?,)*
        }

        impl Api {
            fn find() -> Option<Self> {
                Some(Self {$(
                    // SAFETY: the row gives the function's documented signature.
                    $name: unsafe {
                        let name = CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes());
                        std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) $(-> $result)?>(lookup::global(name)?)
                    },
                )*})
            }
        }
    };
}

api! {
    Py_AddPendingCall(extern "C-unwind" fn(Raw) -> c_int, Raw) -> c_int;
    PyInterpreterState_ThreadHead(Raw) -> Raw;
    PyThreadState_Next(Raw) -> Raw;
    PySys_GetObject(*const c_char) -> Raw;
    PyErr_GetExcInfo(*mut Raw, *mut Raw, *mut Raw);
    PyErr_ExceptionMatches(Raw) -> c_int;
    PyException_GetContext(Raw) -> Raw;
    PyException_GetTraceback(Raw) -> Raw;
    PyObject_GenericGetDict(Raw, Raw) -> Raw;
    PyUnicode_InternFromString(*const c_char) -> Raw;
    PyDict_GetItemString(Raw, *const c_char) -> Raw;
    PyDict_SetItem(Raw, Raw, Raw) -> c_int;
    PyGILState_Ensure() -> c_int;
    PyGILState_Release(c_int);
    PyEval_SaveThread() -> Raw;
    PyEval_RestoreThread(Raw);
    PyDict_Next(Raw, *mut isize, *mut Raw, *mut Raw) -> c_int;
    PySequence_Tuple(Raw) -> Raw;
    PyObject_Str(Raw) -> Raw;
    PyUnicode_AsUTF8(Raw) -> *const c_char;
    PyTuple_New(isize) -> Raw;
    PyTuple_Size(Raw) -> isize;
    PyTuple_GetItem(Raw, isize) -> Raw;
    PyTuple_SetItem(Raw, isize, Raw) -> c_int;
    Py_IncRef(Raw);
    Py_DecRef(Raw);
    PyErr_Clear();
    PyErr_Occurred() -> Raw;
    PyImport_ImportModule(*const c_char) -> Raw;
    PyModule_New(*const c_char) -> Raw;
    PyObject_GetAttr(Raw, Raw) -> Raw;
    PyObject_GetAttrString(Raw, *const c_char) -> Raw;
    PyObject_SetAttrString(Raw, *const c_char, Raw) -> c_int;
    PyObject_CallObject(Raw, Raw) -> Raw;
    PyMapping_GetItemString(Raw, *const c_char) -> Raw;
    PyMapping_SetItemString(Raw, *const c_char, Raw) -> c_int;
    PyDict_New() -> Raw;
    PyObject_IsTrue(Raw) -> c_int;
    PyLong_AsUnsignedLongLongMask(Raw) -> u64;
    PyLong_AsSize_t(Raw) -> usize;
    PyLong_FromLong(i64) -> Raw;
    PyBool_FromLong(i64) -> Raw;
    PyFloat_AsDouble(Raw) -> f64;
    PyCapsule_New(*mut c_void, *const c_char, *const c_void) -> Raw;
    PyCapsule_GetPointer(Raw, *const c_char) -> *mut c_void;
    PyCFunction_NewEx(*const Method, Raw, Raw) -> Raw;
    Py_BuildValue(*const c_char) -> Raw;
}

impl Api {
    pub fn get() -> Option<&'static Self> {
        static API: OnceBox<Api> = OnceBox::new();
        API.get_or_try_init(|| Self::find().map(Box::new).ok_or(())).ok()
    }
}

/// A `PyMethodDef` for a function that takes arguments and keywords.
#[repr(C)]
pub struct Method {
    name: *const c_char,
    function: extern "C-unwind" fn(Raw, Raw, Raw) -> Raw,
    flags: c_int,
    doc: *const c_char,
}

// SAFETY: it points only at static text.
unsafe impl Sync for Method {}

impl Method {
    pub const fn new(name: &'static CStr, function: extern "C-unwind" fn(Raw, Raw, Raw) -> Raw) -> Self {
        const VARARGS_AND_KEYWORDS: c_int = 3;
        Self { name: name.as_ptr(), function, flags: VARARGS_AND_KEYWORDS, doc: std::ptr::null() }
    }
}

/// Proof that this thread holds the GIL. A call that fails gives `None` and leaves no exception set.
#[derive(Clone, Copy)]
pub struct Gil {
    pub api: &'static Api,
    this_thread_only: PhantomData<Raw>,
}

/// A reference that we own.
pub struct Object {
    gil: Gil,
    pointer: NonNull<c_void>,
}

/// A reference that is held for good, so that a hook need not make the object each time.
pub struct StaticObject(AtomicPtr<c_void>);

impl StaticObject {
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn set(&self, object: Object) {
        self.0.store(object.into_raw(), Ordering::Release);
    }

    pub fn get(&self, gil: Gil) -> Option<Object> {
        // SAFETY: the reference that `set` took is never given up.
        unsafe { gil.borrow(self.0.load(Ordering::Acquire)) }
    }
}

impl Gil {
    /// # Safety
    /// The thread must hold the GIL for as long as the result, and anything made from it, is used.
    pub unsafe fn assume() -> Option<Self> {
        Some(Self { api: Api::get()?, this_thread_only: PhantomData })
    }

    fn checked<T>(self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            // SAFETY: the GIL is held.
            unsafe { (self.api.PyErr_Clear)() };
        }
        result
    }

    /// # Safety
    /// `result` must be a new reference, or null.
    pub unsafe fn own(self, result: Raw) -> Option<Object> {
        self.checked(NonNull::new(result)).map(|pointer| Object { gil: self, pointer })
    }

    /// For a call that gives 0 if it succeeded.
    pub fn own_status(self, status: c_int) -> Option<()> {
        self.checked((status == 0).then_some(()))
    }

    /// Lets other threads run Python during `work`, which must use no object.
    pub fn without(self, work: impl FnOnce()) {
        // SAFETY: the GIL is held, and is taken back with the same state.
        unsafe {
            let state = (self.api.PyEval_SaveThread)();
            work();
            (self.api.PyEval_RestoreThread)(state);
        }
    }

    /// # Safety
    /// `object` must be alive, or null.
    pub unsafe fn borrow(self, object: Raw) -> Option<Object> {
        let pointer = NonNull::new(object)?;
        // SAFETY: as the caller promises.
        unsafe { (self.api.Py_IncRef)(object) };
        Some(Object { gil: self, pointer })
    }

    pub fn none(self) -> Raw {
        // SAFETY: the GIL is held, and an empty format takes no arguments.
        unsafe { (self.api.Py_BuildValue)(c"".as_ptr()) }
    }

    pub fn import(self, name: &CStr) -> Option<Object> {
        // SAFETY: the GIL is held, and the result is a new reference.
        unsafe { self.own((self.api.PyImport_ImportModule)(name.as_ptr())) }
    }

    /// Imports a module for later use. That runs Python, so an exception may be the program's; it is then left set.
    pub fn import_or_raise(self, name: &CStr) -> Result<(), ()> {
        // SAFETY: as for `import`.
        unsafe {
            let module = (self.api.PyImport_ImportModule)(name.as_ptr());
            (!module.is_null() || self.is_raising(c"PyExc_ImportError")).then(|| drop(self.own(module))).ok_or(())
        }
    }

    /// # Safety
    /// `class` must be the symbol of one of Python's own exceptions.
    pub unsafe fn is_raising(self, class: &CStr) -> bool {
        // SAFETY: the GIL is held, and the symbol is a pointer to the exception's type.
        lookup::global(class)
            .is_some_and(|class| unsafe { (self.api.PyErr_ExceptionMatches)(*(class as *const Raw)) } != 0)
    }

    /// An attribute of `sys`.
    pub fn system(self, name: &CStr) -> Option<Object> {
        // SAFETY: the GIL is held, and the result is borrowed.
        unsafe { self.borrow((self.api.PySys_GetObject)(name.as_ptr())) }
    }

    /// A module that is already imported. Unlike an import, this runs no hook.
    pub fn loaded_module(self, name: &CStr) -> Option<Object> {
        self.system(c"modules")?.entry(name)
    }

    pub fn interned(self, text: &CStr) -> Option<Object> {
        // SAFETY: as for `import`.
        unsafe { self.own((self.api.PyUnicode_InternFromString)(text.as_ptr())) }
    }

    pub fn number(self, value: i64) -> Option<Object> {
        // SAFETY: as for `import`.
        unsafe { self.own((self.api.PyLong_FromLong)(value)) }
    }

    pub fn boolean(self, value: bool) -> Option<Object> {
        // SAFETY: as for `import`.
        unsafe { self.own((self.api.PyBool_FromLong)(value.into())) }
    }

    pub fn new_dict(self) -> Option<Object> {
        // SAFETY: as for `import`.
        unsafe { self.own((self.api.PyDict_New)()) }
    }

    pub fn tuple(self, elements: &[&Object]) -> Option<Object> {
        // SAFETY: as for `import`; the tuple takes over the references that it is given.
        unsafe {
            let tuple = self.own((self.api.PyTuple_New)(elements.len() as isize))?;
            for (index, element) in (0..).zip(elements) {
                (self.api.PyTuple_SetItem)(tuple.raw(), index, self.borrow(element.raw())?.into_raw());
            }
            Some(tuple)
        }
    }

    pub fn function(self, method: &'static Method) -> Option<Object> {
        // SAFETY: as for `import`.
        unsafe { self.own((self.api.PyCFunction_NewEx)(method, null_mut(), null_mut())) }
    }

    /// An object with these methods, which no module refers to.
    pub fn namespace(self, methods: &'static [Method]) -> Option<Object> {
        // SAFETY: as for `import`; setting an attribute takes its own reference.
        unsafe {
            let namespace = self.own((self.api.PyModule_New)(c"gpuleak".as_ptr()))?;
            for method in methods {
                let function = self.function(method)?;
                self.checked(
                    ((self.api.PyObject_SetAttrString)(namespace.raw(), method.name, function.raw()) == 0)
                        .then_some(()),
                )?;
            }
            Some(namespace)
        }
    }

    pub fn capsule(self, pointer: usize, name: &'static CStr) -> Option<Object> {
        // SAFETY: as for `import`; the name outlives the capsule.
        unsafe { self.own((self.api.PyCapsule_New)(pointer as Raw, name.as_ptr(), std::ptr::null())) }
    }
}

impl Object {
    pub fn raw(&self) -> Raw {
        self.pointer.as_ptr()
    }

    /// Hands the reference over.
    pub fn into_raw(self) -> Raw {
        std::mem::ManuallyDrop::new(self).raw()
    }

    pub fn attribute(&self, name: &CStr) -> Option<Self> {
        // SAFETY: the GIL is held, the object is alive, and the result is a new reference.
        unsafe { self.gil.own((self.gil.api.PyObject_GetAttrString)(self.raw(), name.as_ptr())) }
    }

    /// Like [`Self::attribute`], with a name that is a Python string already.
    pub fn attribute_for(&self, name: &Self) -> Option<Self> {
        // SAFETY: as for `attribute`.
        unsafe { self.gil.own((self.gil.api.PyObject_GetAttr)(self.raw(), name.raw())) }
    }

    /// A dictionary's value, whatever a subclass overrides.
    pub fn entry(&self, key: &CStr) -> Option<Self> {
        // SAFETY: the GIL is held, the function checks the type, and the result is borrowed.
        unsafe { self.gil.borrow((self.gil.api.PyDict_GetItemString)(self.raw(), key.as_ptr())) }
    }

    /// The dictionary of an instance's attributes, without asking its class.
    pub fn attributes(&self) -> Option<Self> {
        // SAFETY: as for `attribute`.
        unsafe { self.gil.own((self.gil.api.PyObject_GenericGetDict)(self.raw(), null_mut())) }
    }

    pub fn item(&self, key: &CStr) -> Option<Self> {
        // SAFETY: as for `attribute`.
        unsafe { self.gil.own((self.gil.api.PyMapping_GetItemString)(self.raw(), key.as_ptr())) }
    }

    pub fn set_item(&self, key: &CStr, value: &Self) -> Option<()> {
        // SAFETY: the GIL is held, and both objects are alive.
        self.gil.checked(
            (unsafe { (self.gil.api.PyMapping_SetItemString)(self.raw(), key.as_ptr(), value.raw()) } == 0)
                .then_some(()),
        )
    }

    /// Calls a method without arguments.
    pub fn call(&self, method: &CStr) -> Option<Self> {
        // SAFETY: as for `attribute`.
        unsafe { self.gil.own((self.gil.api.PyObject_CallObject)(self.attribute(method)?.raw(), null_mut())) }
    }

    /// Calls the object with one argument.
    pub fn apply(&self, argument: &Self) -> Option<Self> {
        self.apply_to(&[argument])
    }

    /// Gives a new reference, or null with the exception set.
    fn call_with(&self, arguments: &[&Self]) -> Option<Raw> {
        let arguments = self.gil.tuple(arguments)?;
        // SAFETY: as for `attribute`.
        Some(unsafe { (self.gil.api.PyObject_CallObject)(self.raw(), arguments.raw()) })
    }

    pub fn apply_to(&self, arguments: &[&Self]) -> Option<Self> {
        // SAFETY: the result is a new reference, or null.
        unsafe { self.gil.own(self.call_with(arguments)?) }
    }

    /// Calls the object with one argument, and leaves its exception set for the program.
    pub fn apply_or_raise(&self, argument: &Self) -> Result<(), ()> {
        let Some(result) = self.call_with(&[argument]) else { return Ok(()) };
        // SAFETY: it is a new reference.
        (!result.is_null()).then(|| drop(unsafe { self.gil.own(result) })).ok_or(())
    }

    /// The elements of a tuple; none for any other object.
    pub fn elements(&self) -> impl Iterator<Item = Self> {
        // SAFETY: the GIL is held, the object is alive, and the elements are borrowed.
        unsafe {
            let length = self.gil.checked(Some((self.gil.api.PyTuple_Size)(self.raw())).filter(|&length| length >= 0));
            (0..length.unwrap_or(0))
                .filter_map(|index| self.gil.borrow((self.gil.api.PyTuple_GetItem)(self.raw(), index)))
        }
    }

    /// The elements of a list, in their order.
    pub fn items(&self) -> Vec<Self> {
        // SAFETY: as for `attribute`.
        let tuple = unsafe { self.gil.own((self.gil.api.PySequence_Tuple)(self.raw())) };
        tuple.map_or_else(Vec::new, |tuple| tuple.elements().collect())
    }

    /// The object's `str()`. Only for objects of native classes, as any other may run the program's code.
    pub fn text(&self) -> Option<String> {
        // SAFETY: as for `attribute`, and the characters last as long as the string.
        unsafe {
            let text = self.gil.own((self.gil.api.PyObject_Str)(self.raw()))?;
            let characters =
                self.gil.checked(Some((self.gil.api.PyUnicode_AsUTF8)(text.raw())).filter(|it| !it.is_null()))?;
            Some(CStr::from_ptr(characters).to_string_lossy().into_owned())
        }
    }

    pub fn is_true(&self) -> Option<bool> {
        // SAFETY: the GIL is held, and the object is alive.
        let truth = unsafe { (self.gil.api.PyObject_IsTrue)(self.raw()) };
        self.gil.checked((truth >= 0).then_some(truth == 1))
    }

    pub fn integer(&self) -> Option<u64> {
        // SAFETY: the GIL is held, and the object is alive.
        unsafe {
            let value = (self.gil.api.PyLong_AsUnsignedLongLongMask)(self.raw());
            self.gil.checked((value != u64::MAX || (self.gil.api.PyErr_Occurred)().is_null()).then_some(value))
        }
    }

    /// None for anything but an `int` that is not negative. Unlike `integer`, this runs no method of the object.
    pub fn size(&self) -> Option<u64> {
        // SAFETY: the GIL is held, and the object is alive.
        self.gil.checked(
            Some(unsafe { (self.gil.api.PyLong_AsSize_t)(self.raw()) } as u64).filter(|&size| size != u64::MAX),
        )
    }

    /// The value as a float. None if it is no number, or is negative.
    pub fn float(&self) -> Option<f64> {
        // SAFETY: the GIL is held, and the object is alive.
        self.gil.checked(Some(unsafe { (self.gil.api.PyFloat_AsDouble)(self.raw()) }).filter(|&value| value >= 0.0))
    }

    /// A capsule's pointer, if it has this name.
    pub fn capsule_pointer(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the GIL is held, and the object is alive.
        let pointer = unsafe { (self.gil.api.PyCapsule_GetPointer)(self.raw(), name.as_ptr()) };
        self.gil.checked((!pointer.is_null()).then_some(pointer as usize))
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the GIL is held, and the reference is ours.
        unsafe { (self.gil.api.Py_DecRef)(self.raw()) };
    }
}
