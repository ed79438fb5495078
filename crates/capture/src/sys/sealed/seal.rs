//! Cutting a copy off from the world: no shared memory, no device, and no system call that reaches outside it.
//!
//! Nothing here uses the heap, whose lock another thread may have held at the fork.

use crate::arch::AUDIT_ARCHITECTURE;
use crate::sys::{descriptors, helper};
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRAP, sock_filter};
use std::ffi::{CStr, c_int, c_long};
use std::mem::offset_of;
use std::ops::Range;

/// The calls that stay inside a process which has no descriptor and shares no memory.
const ALLOWED: [c_long; 17] = [
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_brk,
    libc::SYS_futex,
    libc::SYS_wait4,
    libc::SYS_setitimer,
    libc::SYS_getpid,
    libc::SYS_getppid,
    libc::SYS_gettid,
    libc::SYS_getrandom,
    libc::SYS_clock_gettime,
    libc::SYS_sched_yield,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

/// The calls that seem to succeed, and do nothing. The copy's own timer must stay, and so must the frames of other
/// threads, which Python unmaps after a fork.
const IGNORED: [c_long; 3] = [libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_munmap];

/// A call, an argument's position, the bits of it that count, their value, and the action. The first that fits wins.
const BY_ARGUMENT: [(c_long, usize, u32, u32, u32); 4] = [
    // No other thread is left to end a wait.
    (libc::SYS_futex, 1, libc::FUTEX_CMD_MASK as u32, libc::FUTEX_WAIT as u32, SECCOMP_RET_TRAP),
    (libc::SYS_futex, 1, libc::FUTEX_CMD_MASK as u32, libc::FUTEX_WAIT_BITSET as u32, SECCOMP_RET_TRAP),
    (libc::SYS_clone, 0, u32::MAX, 0, SECCOMP_RET_ALLOW),
    (libc::SYS_prctl, 0, u32::MAX, libc::PR_SET_PDEATHSIG as u32, SECCOMP_RET_ALLOW),
];

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

fn keep_bits(mask: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_ALU | libc::BPF_AND | libc::BPF_K) as u16, jt: 0, jf: 0, k: mask }
}

/// Skips `jt` instructions if what was loaded is `value`, and `jf` if it is not.
fn compare(value: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K) as u16, jt, jf, k: value }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}

fn filter() -> impl Iterator<Item = sock_filter> {
    let (number, refuse) = (offset_of!(libc::seccomp_data, nr), answer(SECCOMP_RET_ERRNO | libc::EPERM as u32));
    let by_argument = move |(call, position, mask, value, action): (c_long, usize, u32, u32, u32)| {
        let argument = load(offset_of!(libc::seccomp_data, args) + position * size_of::<u64>());
        [load(number), compare(call as u32, 0, 4), argument, keep_bits(mask), compare(value, 0, 1), answer(action)]
    };
    let by_number = |action| move |call| [compare(call as u32, 0, 1), answer(action)];
    // A search peeks at frameworks' structures, and may read only the copy's own memory.
    let peek = (libc::SYS_process_vm_readv, 0, u32::MAX, helper::own_pid() as u32, SECCOMP_RET_ALLOW);
    [load(offset_of!(libc::seccomp_data, arch)), compare(AUDIT_ARCHITECTURE, 1, 0), refuse]
        .into_iter()
        .chain(BY_ARGUMENT.into_iter().chain([peek]).flat_map(by_argument))
        .chain([load(number)])
        .chain(ALLOWED.into_iter().flat_map(by_number(SECCOMP_RET_ALLOW)))
        .chain(IGNORED.into_iter().flat_map(by_number(SECCOMP_RET_ERRNO)))
        .chain([refuse])
}

fn install_filter() -> Option<()> {
    let mut instructions = [answer(SECCOMP_RET_TRAP); 128];
    let length = instructions.iter_mut().zip(filter()).map(|(slot, instruction)| *slot = instruction).count();
    let program = libc::sock_fprog { len: length as u16, filter: instructions.as_mut_ptr() };
    // SAFETY: the program is as long as stated, and the kernel copies it.
    let has_failed = unsafe {
        libc::syscall(libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) != 0
            || libc::syscall(libc::SYS_prctl, libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program) != 0
    };
    (!has_failed).then_some(())
}

fn open(path: &CStr, flags: c_int) -> Option<c_int> {
    // SAFETY: the path is a C string.
    let fd = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) };
    (fd >= 0).then_some(fd as c_int)
}

/// The addresses in a line of `/proc/self/maps`, if that is of shared memory or of a device.
fn outside_range(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = line.split(|&byte| byte == b' ').filter(|field| !field.is_empty());
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let (is_shared, path) = (fields.next()?.ends_with(b"s"), fields.nth(3).unwrap_or_default());
    let is_device = path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/") && !path.starts_with(b"/dev/zero");
    (is_shared || is_device).then_some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

/// Puts private zeros in place of a mapping, so that a destructor which touches it does no harm and goes on.
fn replace(range: Range<usize>) -> Option<()> {
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: only the copy's own view changes, and the program never runs on in it.
    let start = unsafe { libc::syscall(libc::SYS_mmap, range.start, range.len(), access, flags, -1, 0usize) };
    (start as usize == range.start).then_some(())
}

fn replace_outside_memory(kept_address: usize) -> Option<()> {
    let maps = open(c"/proc/self/maps", libc::O_RDONLY)?;
    // Longer than a line with the longest path.
    let (mut buffer, mut filled) = ([0u8; 8192], 0);
    loop {
        let room = &mut buffer[filled..];
        // SAFETY: the buffer is as long as stated.
        let read = unsafe { libc::syscall(libc::SYS_read, maps, room.as_mut_ptr(), room.len()) };
        if read <= 0 {
            descriptors::close(maps);
            return (read == 0 && filled == 0).then_some(());
        }
        filled += read as usize;
        let whole = buffer[..filled].iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let ranges = buffer[..whole].split(|&byte| byte == b'\n').filter_map(outside_range);
        ranges.filter(|range| range.start != kept_address).try_for_each(replace)?;
        buffer.copy_within(whole..filled, 0);
        filled -= whole;
    }
}

/// Should the host run short after all, the kernel ends the copy and not the program.
fn volunteer_for_the_oom_killer() -> Option<()> {
    const FIRST_VICTIM: &[u8] = b"1000";
    let fd = open(c"/proc/self/oom_score_adj", libc::O_WRONLY)?;
    // SAFETY: the text is as long as stated.
    let written = unsafe { libc::syscall(libc::SYS_write, fd, FIRST_VICTIM.as_ptr(), FIRST_VICTIM.len()) };
    descriptors::close(fd);
    (written > 0).then_some(())
}

/// Seals the calling process, which must have no descriptor left. Only the mapping at `kept_address` stays shared.
pub fn apply(kept_address: usize) -> Option<()> {
    replace_outside_memory(kept_address)?;
    volunteer_for_the_oom_killer()?;
    // SAFETY: the name is a C string. A process that is not dumpable leaves no core file.
    unsafe {
        libc::syscall(libc::SYS_prctl, libc::PR_SET_NAME, c"gpuleak-copy".as_ptr());
        libc::syscall(libc::SYS_prctl, libc::PR_SET_DUMPABLE, 0usize);
    }
    install_filter()
}

#[cfg(test)]
mod tests {
    #[test]
    fn shared_memory_and_devices_are_outside_and_libraries_are_not() {
        let range = |rest: &str| super::outside_range(format!("1000-3000 {rest}").as_bytes());
        for outside in ["rw-s 0 00:01 7 /dev/zero (deleted)", "r--s 0 08:01 9   /a b", "---p 0 00:05 3 /dev/nvidia-uvm"]
        {
            assert_eq!(range(outside), Some(0x1000..0x3000), "{outside}");
        }
        for inside in ["rw-p 0 00:00 0", "r-xp 0 00:1a 2 /dev/shm/env/libc.so", "r--p 0 08:01 9 /data/dev/s"] {
            assert_eq!(range(inside), None, "{inside}");
        }
    }
}
