//! gpuleak's own symbol lookups. They bypass its `dlsym` hook, load nothing and leave no `dlerror` behind.

use super::modules;
use once_cell::race::{OnceBool, OnceNonZeroUsize};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::num::NonZeroUsize;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The `dlsym` that the program would have called: another preloaded library's, or glibc's.
pub fn next_dlsym() -> Dlsym {
    static NEXT: OnceNonZeroUsize = OnceNonZeroUsize::new();
    // SAFETY: anything named `dlsym` has that signature.
    unsafe {
        let next = NEXT.get_or_try_init(|| {
            NonZeroUsize::new(glibc_dlsym()(libc::RTLD_NEXT, c"dlsym".as_ptr()) as usize).ok_or(())
        });
        next.map_or_else(|()| glibc_dlsym(), |next| std::mem::transmute::<usize, Dlsym>(next.get()))
    }
}

fn glibc_dlsym() -> Dlsym {
    static GLIBC: OnceNonZeroUsize = OnceNonZeroUsize::new();
    // SAFETY: every glibc has this version of `dlsym`, and it has that signature.
    unsafe {
        let find = || {
            NonZeroUsize::new_unchecked(libc::dlvsym(
                libc::RTLD_NEXT,
                c"dlsym".as_ptr(),
                crate::arch::FIRST_GLIBC.as_ptr(),
            ) as usize)
        };
        std::mem::transmute::<usize, Dlsym>(GLIBC.get_or_init(find).get())
    }
}

/// Whether this library came in after the program had started, and so after the C library. The constructor asks first.
pub fn is_loaded_late() -> bool {
    static IS_LATE: OnceBool = OnceBool::new();
    let decide = |module: &modules::Loaded| {
        let is_libc = module.is_named("libc.so.");
        (is_libc || module.range().start == modules::own_range().start).then_some(is_libc)
    };
    IS_LATE.get_or_init(|| modules::find_map(decide) == Some(true))
}

/// Whether this library was loaded in order to attach: late, and not because a plug-in links to it.
pub fn is_loaded_to_attach() -> bool {
    static IS_TO_ATTACH: OnceBool = OnceBool::new();
    let is_needed = || {
        let own = modules::with_module_at(modules::own_range().start, |own| modules::file_name(own.path).to_vec())?;
        modules::find_map(|module| module.needs(&own).then_some(()))
    };
    IS_TO_ATTACH.get_or_init(|| is_loaded_late() && is_needed().is_none())
}

fn found(address: *mut c_void) -> Option<usize> {
    if address.is_null() {
        // SAFETY: only clears the error of our own failed call.
        unsafe { libc::dlerror() };
    }
    (!address.is_null()).then_some(address as usize)
}

fn symbol_in(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is a pseudo-handle or an open library's, and the name is a C string.
    found(unsafe { glibc_dlsym()(handle, name.as_ptr()) })
}

/// The definition that follows ours in the global scope.
pub fn next(name: &CStr) -> Option<usize> {
    symbol_in(libc::RTLD_NEXT, name)
}

/// The first definition in the global scope.
pub fn global(name: &CStr) -> Option<usize> {
    symbol_in(libc::RTLD_DEFAULT, name)
}

/// Returns once any library that another thread is loading has all that it needs. A lookup takes the loader's lock.
pub fn wait_for_loads() {
    global(c"dlsym");
}

/// The code of the exported function that starts at `address`.
pub fn extent(address: usize) -> Option<std::ops::Range<usize>> {
    const RTLD_DL_SYMENT: c_int = 1;
    // SAFETY: both results are valid for writes, and the symbol is null or in a loaded table.
    unsafe {
        let (mut info, mut symbol) = (std::mem::zeroed(), std::ptr::null_mut());
        libc::dladdr1(address as *const c_void, &mut info, &mut symbol, RTLD_DL_SYMENT);
        Some(address..address + symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size as usize)
    }
}

/// The mangled name of the exported function that `address` lies in.
pub fn exported_name_at(address: usize) -> Option<String> {
    // SAFETY: the result is valid for writes, and the name is null or in a loaded table.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut info);
        (!info.dli_sname.is_null()).then(|| CStr::from_ptr(info.dli_sname).to_string_lossy().into_owned())
    }
}

/// A C library function that we export too. Once looked up, it is safe to use in a signal handler.
pub struct Next(&'static CStr, OnceNonZeroUsize);

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name, OnceNonZeroUsize::new())
    }

    pub fn address(&self) -> Option<usize> {
        self.1.get_or_try_init(|| next(self.0).and_then(NonZeroUsize::new).ok_or(())).ok().map(NonZeroUsize::get)
    }

    /// # Safety
    /// `F` must be the function's pointer type.
    pub unsafe fn get<F: Copy>(&self) -> Option<F> {
        let address = self.address()?;
        // SAFETY: the caller names the right type.
        Some(unsafe { std::mem::transmute_copy(&address) })
    }
}

/// Calls the real `dlclose`.
///
/// # Safety
/// As for `dlclose`.
pub unsafe fn close(handle: *mut c_void) -> c_int {
    static DLCLOSE: Next = Next::new(c"dlclose");
    // SAFETY: that is its signature, and the caller vouches for the handle.
    unsafe { DLCLOSE.get::<unsafe extern "C-unwind" fn(*mut c_void) -> c_int>().map_or(-1, |dlclose| dlclose(handle)) }
}

/// A library that was loaded already.
pub struct Library(usize);

impl Library {
    pub fn loaded(name: &CStr) -> Option<Self> {
        // SAFETY: with RTLD_NOLOAD no code is loaded or run.
        found(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).map(Self)
    }

    /// The library that `address` lies in. Not the executable, whose scope is the global one.
    pub fn holding(address: usize) -> Option<Self> {
        let path = modules::with_module_at(address, |module| module.path.to_owned())?;
        Self::loaded(Some(&*path).filter(|path| !path.is_empty())?)
    }

    /// A definition in the library or in those it needs, other than ours.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        symbol_in(self.0 as *mut c_void, name).filter(|address| !modules::own_range().contains(address))
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: gives up the reference that `loaded` took.
        unsafe { close(self.0 as *mut c_void) };
    }
}

/// A definition in any loaded library, other than ours.
pub fn anywhere(name: &CStr) -> Option<usize> {
    modules::paths().iter().filter(|path| !path.is_empty()).find_map(|path| Library::loaded(path)?.symbol(name))
}

/// The definition that the loader would have bound a call at `caller` to, had we not exported the name.
pub fn as_linked_from(caller: usize, name: &CStr) -> Option<usize> {
    let in_callers_scope = || Library::holding(caller)?.symbol(name);
    let is_runtime = |address| modules::with_module_at(address, |module| module.is_named("libcudart")) == Some(true);
    // An executable that takes a function's address gives it a stub of its own, which leads back to the hook.
    let is_real = |&address: &usize| {
        let is_lent = |module: &modules::Loaded| module.path.is_empty() && module.links_to(&[name]);
        !modules::own_range().contains(&address) && modules::with_module_at(address, is_lent) == Some(false)
    };
    match if is_loaded_late() { global(name).filter(is_real) } else { next(name) } {
        // Runtimes version their symbols, so a library gets the one it was linked to even if another is global.
        Some(global) if is_runtime(global) => in_callers_scope().or(Some(global)),
        Some(global) => Some(global),
        // Python loads libraries with local scope. A tail call or a trampoline hides even the true caller.
        None => in_callers_scope().or_else(|| anywhere(name)),
    }
}
