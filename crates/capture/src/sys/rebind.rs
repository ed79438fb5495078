//! Changing where a loaded module's calls go: a word of a method table, one that the loader has bound, or a pointer that
//! the module has fetched and stored.

use super::modules::Loaded;
use gpuleak_linux::proc;
use gpuleak_linux::wait::pause_briefly;
use std::ffi::{CStr, c_void};
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

/// A lock, so one writer cannot make a page read-only under another. It holds a pid, so a forked child finds it free.
static WRITER: AtomicU32 = AtomicU32::new(0);

/// Stores `target` in `slot`, and says whether the system allowed that.
///
/// # Safety
/// `slot` must be a word of `module` that holds a function's address, and `target` must have that function's signature.
pub unsafe fn set(module: &Loaded, slot: usize, target: usize) -> bool {
    // SAFETY: takes no pointers.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (page, relocated) = (slot - slot % page_bytes, module.relocated());
    // The loader protects only the pages that end within that range.
    let is_protected = relocated.contains(&slot) && page + page_bytes <= relocated.end;
    // SAFETY: the page is the module's, and stays readable.
    let protect = |access| !is_protected || unsafe { libc::mprotect(page as *mut c_void, page_bytes, access) } == 0;
    while WRITER.swap(std::process::id(), Ordering::Acquire) == std::process::id() {
        pause_briefly();
    }
    let is_writable = protect(libc::PROT_READ | libc::PROT_WRITE);
    if is_writable {
        // SAFETY: the word is aligned and now writable. Other threads read either address.
        unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(target, Ordering::Release);
        protect(libc::PROT_READ);
    }
    WRITER.store(0, Ordering::Release);
    is_writable
}

/// The memory that may be written now. A program may have protected some of its own variables.
pub struct Writable(Vec<Range<usize>>);

impl Writable {
    pub fn now() -> Self {
        let mappings = proc::memory_map(proc::SELF).into_iter().flatten();
        Self(mappings.filter(|mapping| mapping.is_writable).map(|mapping| mapping.range).collect())
    }

    fn parts_of(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let from = self.0.partition_point(|part| part.end <= range.start);
        let overlapping = self.0[from..].iter().take_while(move |part| part.start < range.end);
        overlapping.map(move |part| part.start.max(range.start)..part.end.min(range.end))
    }
}

/// Offers `replace` each word that the loader has bound: the symbol's name, the word's address and its value.
///
/// # Safety
/// The loader must have finished with `module`, and what `replace` gives must have that symbol's signature.
pub unsafe fn by_name(
    module: &Loaded,
    writable: &Writable,
    mut replace: impl FnMut(&[u8], usize, usize) -> Option<usize>,
) {
    let constants = module.relocated();
    // Skip variables, which the program may have given another value since loading.
    for binding in module.bindings().filter(|binding| !binding.is_data || constants.contains(&binding.slot)) {
        let (slot, Ok(name)) = (binding.slot, CStr::from_bytes_until_nul(binding.name)) else { continue };
        let is_writable = writable.parts_of(slot..slot + 1).next().is_some();
        if !slot.is_multiple_of(size_of::<usize>()) || !(is_writable || constants.contains(&slot)) {
            continue;
        }
        // SAFETY: the word is aligned, and lies in the module's data. A weak symbol that was missing must stay so.
        unsafe {
            let word = AtomicUsize::from_ptr(slot as *mut usize);
            match Some((slot as *const usize).read_volatile())
                .filter(|&it| it != 0)
                .and_then(|it| replace(name.to_bytes(), slot, it))
            {
                Some(target) if is_writable => word.store(target, Ordering::Release),
                Some(target) => _ = set(module, slot, target),
                None => {}
            }
        }
    }
}

/// Offers `replace` the value of each of the module's variables that lies `among` these addresses.
///
/// # Safety
/// `replace` must give a function only for a function with the same signature.
pub unsafe fn by_value(
    module: &Loaded,
    writable: &Writable,
    among: RangeInclusive<usize>,
    replace: impl Fn(usize) -> Option<usize>,
) {
    const WORD: usize = size_of::<usize>();
    for part in module.data().flat_map(|data| writable.parts_of(data)) {
        let (start, end) = (part.start.next_multiple_of(WORD), part.end / WORD * WORD);
        // SAFETY: the words are aligned and writable. Other threads may use them meanwhile, and read either address.
        let words =
            unsafe { std::slice::from_raw_parts(start as *const AtomicUsize, end.saturating_sub(start) / WORD) };
        words.iter().for_each(|word| one_by_value(word, |value| among.contains(&value).then(|| replace(value))?));
    }
}

/// Replaces one stored pointer, unless the program changes it meanwhile.
#[inline]
pub fn one_by_value(word: &AtomicUsize, replace: impl FnMut(usize) -> Option<usize>) {
    let _ = word.fetch_update(Ordering::AcqRel, Ordering::Relaxed, replace);
}
