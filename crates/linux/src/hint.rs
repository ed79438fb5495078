//! Telling the compiler which way a branch goes, and the processor what is read next.
//!
//! Between two hooks, a framework runs enough code to evict them from the processor's caches. Straight-line code is
//! refetched from fewer cache lines, and needs no branch prediction. For the same reason, the statics that every array
//! or launch reads are in the section `hot_statics`, and so lie side by side.

/// Marks the path that calls it as rare, so that the usual one runs straight on.
#[cold]
#[inline(always)]
pub fn rare_path() {}

/// The same condition, marked as seldom true.
#[inline(always)]
pub fn rarely(condition: bool) -> bool {
    if condition {
        rare_path();
        true
    } else {
        false
    }
}

/// Starts to fetch the cache line at `address`, which may be anything.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
