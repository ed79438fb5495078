//! Reading a stack whose extent is not known: a coroutine's, or one for signals. Its outermost frame may hold anything.

use super::unwind::read_within;
use std::cell::Cell;

const PAGE_BYTES: usize = 4096;

/// Asks the kernel about each page before reading it.
#[derive(Default)]
pub struct Probe {
    readable_page: Cell<Option<usize>>,
}

/// Probes with `rt_sigprocmask`, which reads the mask before it rejects a bad `how`, so `EINVAL` means readable.
fn is_readable(page: usize) -> bool {
    const NO_SUCH_WAY: isize = -1;
    // SAFETY: the call always fails, and changes nothing but `errno`.
    page != 0
        && unsafe {
            libc::syscall(libc::SYS_rt_sigprocmask, NO_SUCH_WAY, page, 0usize, 8usize);
            *libc::__errno_location() == libc::EINVAL
        }
}

impl Probe {
    #[cold]
    pub fn read(&self, address: usize) -> Option<usize> {
        let page = address & !(PAGE_BYTES - 1);
        if self.readable_page.get() != Some(page) {
            self.readable_page.set(Some(is_readable(page).then_some(page)?));
        }
        // SAFETY: the kernel has just read from this page.
        unsafe { read_within(page..page + PAGE_BYTES, address) }
    }
}
