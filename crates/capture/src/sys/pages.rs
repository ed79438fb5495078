//! Memory without the heap, and memory that may not be there.

/// Fresh zeroed pages, without `malloc`.
pub fn map_anonymous(bytes: usize) -> Option<*mut u8> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let pages = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
    (pages != libc::MAP_FAILED).then_some(pages.cast())
}

/// Fills `words` from `address`, as far as that is readable, and returns that part.
pub fn peek(address: u64, words: &mut [u64]) -> &[u64] {
    let _errno = super::errno::SavedErrno::new();
    let ours = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
    let theirs = libc::iovec { iov_base: address as _, ..ours };
    // SAFETY: the kernel checks the address that is read.
    let bytes = unsafe { libc::process_vm_readv(super::helper::own_pid(), &ours, 1, &theirs, 1, 0) };
    &words[..bytes.max(0) as usize / 8]
}
