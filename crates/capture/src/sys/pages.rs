//! Memory for code that may not use the heap.

/// Fresh zeroed pages, without `malloc`.
pub fn map_anonymous(bytes: usize) -> Option<*mut u8> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let pages = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
    (pages != libc::MAP_FAILED).then_some(pages.cast())
}
