//! Finding the module at an address without a lock, which glibc can do from 2.35. The lock of `dl_iterate_phdr` may be
//! held for ever in a forked child, or by the thread that crashed.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PAGE_BYTES: usize = 4096;

static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    path: *const c_char,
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

/// `_dl_find_object`, if this glibc has it.
pub fn use_function(address: Option<usize>) {
    FIND_OBJECT.store(address.unwrap_or(0), Relaxed);
}

/// Nothing keeps the module loaded, so `address` must be in code that is in use.
pub fn at(address: usize) -> Answer {
    type FindObject = unsafe extern "C" fn(usize, &mut Found) -> c_int;
    // SAFETY: that is its signature, and all zeros is valid for both structures. The loader describes a mapped module,
    // and the program headers are used only if they lie in its first page.
    unsafe {
        let Some(find) = std::mem::transmute::<usize, Option<FindObject>>(FIND_OBJECT.load(Relaxed)) else {
            return Answer::Unknown;
        };
        let mut found = std::mem::zeroed();
        if find(address, &mut found) != 0 {
            return Answer::NoModule;
        }
        // An executable with gaps is described a segment at a time, without its header.
        if !found.start.addr().is_multiple_of(PAGE_BYTES) || !(*found.start).e_ident.starts_with(b"\x7fELF") {
            return Answer::Unknown;
        }
        let (offset, count) = ((*found.start).e_phoff as usize, (*found.start).e_phnum);
        if offset + usize::from(count) * size_of::<libc::Elf64_Phdr>() > PAGE_BYTES {
            return Answer::Unknown;
        }
        Answer::Module(libc::dl_phdr_info {
            dlpi_addr: (*found.link_map).bias,
            dlpi_name: (*found.link_map).path,
            dlpi_phdr: found.start.byte_add(offset).cast(),
            dlpi_phnum: count,
            ..std::mem::zeroed()
        })
    }
}
