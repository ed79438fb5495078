//! Finding the module at an address without a lock, which glibc can do from 2.35. The lock of `dl_iterate_phdr` may be
//! held for ever in a forked child, or by the thread that crashed.

use super::{fork, peek};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PAGE_BYTES: usize = 4096;

static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    path: *const c_char,
    dynamic_section: usize,
    next: *const LinkMap,
}

/// `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: *const libc::Elf64_Ehdr,
    end: usize,
    link_map: *const LinkMap,
    rest: [usize; 8],
}

pub enum Answer {
    Module(libc::dl_phdr_info),
    NoModule,
    /// Only `dl_iterate_phdr` can tell.
    Unknown,
}

/// Stores the address of `_dl_find_object`, if this glibc has it.
pub fn use_function(address: Option<usize>) {
    FIND_OBJECT.store(address.unwrap_or(0), Relaxed);
}

/// Nothing keeps the module loaded, so `address` must be in code that is in use.
pub fn at(address: usize) -> Answer {
    type FindObject = unsafe extern "C" fn(usize, &mut Found) -> c_int;
    // SAFETY: that is its signature, and all zeros is a valid result. The loader describes a mapped module.
    unsafe {
        let Some(find) = std::mem::transmute::<usize, Option<FindObject>>(FIND_OBJECT.load(Relaxed)) else {
            return Answer::Unknown;
        };
        let mut found = std::mem::zeroed();
        if find(address, &mut found) != 0 {
            return Answer::NoModule;
        }
        // An executable with gaps is described a segment at a time, without its header.
        describe(&*found.link_map, found.start).map_or(Answer::Unknown, Answer::Module)
    }
}

/// None unless the module's header is at `start`, and its program headers lie in the same page.
///
/// # Safety
/// The page at `start` must be readable.
unsafe fn describe(module: &LinkMap, start: *const libc::Elf64_Ehdr) -> Option<libc::dl_phdr_info> {
    // SAFETY: as the caller promises, and all zeros is a valid description.
    unsafe {
        if !start.addr().is_multiple_of(PAGE_BYTES) || !(*start).e_ident.starts_with(b"\x7fELF") {
            return None;
        }
        let (offset, count) = ((*start).e_phoff as usize, (*start).e_phnum);
        (offset + usize::from(count) * size_of::<libc::Elf64_Phdr>() <= PAGE_BYTES).then(|| libc::dl_phdr_info {
            dlpi_addr: module.bias,
            dlpi_name: module.path,
            dlpi_phdr: start.byte_add(offset).cast(),
            dlpi_phnum: count,
            ..std::mem::zeroed()
        })
    }
}

/// Every module, if the loader is broken. Its list then stands still, and the lock on it may be held for ever.
pub fn all_of_a_broken_loader() -> Option<impl Iterator<Item = libc::dl_phdr_info>> {
    // SAFETY: the loader frees an entry only after it has left the list. Its module is unmapped before that, so the
    // kernel is asked first. The first entry is the executable, whose bias may be 0.
    fork::is_loader_broken().then(|| unsafe {
        let list = std::iter::successors((fork::first_module() as *const LinkMap).as_ref(), |it| it.next.as_ref());
        list.enumerate().filter_map(|(index, module)| {
            let start =
                if index == 0 { libc::getauxval(libc::AT_PHDR) & !(PAGE_BYTES as u64 - 1) } else { module.bias };
            peek(start, &mut [0]).first()?;
            describe(module, start as *const _)
        })
    })
}
