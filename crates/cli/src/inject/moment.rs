//! Finding a thread that can safely call `pthread_create`: one that holds no lock of the allocator or the C library.

use super::arch::{DELICATE_WAITS, Position, WAITS};
use super::stopped::Stopped;
use super::target::{Target, is_c_library};
use gpuleak_linux::proc;
use std::collections::HashMap;
use std::ffi::c_long;
use std::io;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(5);
/// The free stack that a thread must have: far more than the calls need, even with the loader's lazy binding.
const STACK_BYTES: u64 = 48 << 10;
/// Name prefixes of modules whose code may be running under the loader's locks.
const NEVER_IN: [&str; 3] = ["ld-", "libgcc_s", "libgpuleak"];

/// Whether a system call only waits, with no lock of the C library held. Those locks use another `futex` operation.
fn is_plain_wait(number: c_long, argument: impl Fn(usize) -> u64) -> bool {
    use libc::{SYS_accept, SYS_accept4, SYS_clock_nanosleep, SYS_nanosleep, SYS_read, SYS_recvfrom, SYS_recvmsg};
    const ALWAYS: [c_long; 9] = [
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_read,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_accept,
        SYS_accept4,
        libc::SYS_wait4,
        libc::SYS_waitid,
    ];
    match number {
        libc::SYS_futex => argument(1) as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET,
        // Reject waits that set a signal mask: older kernels would keep that temporary mask.
        libc::SYS_ppoll => argument(3) == 0,
        libc::SYS_epoll_pwait if argument(4) != 0 => false,
        libc::SYS_pselect6 => argument(5) == 0,
        _ => [&ALWAYS, WAITS, DELICATE_WAITS].iter().any(|waits| waits.contains(&number)),
    }
}

/// Ranks a thread by its current system call, the lowest best. None if it is in a call that must not be disturbed.
fn rank(pid: u32, tid: i32) -> Option<u8> {
    let text = proc::text(proc::folder_of(pid).join(format!("task/{tid}/syscall"))).unwrap_or_default();
    let words: Vec<_> = text.split_whitespace().collect();
    let Some(number) = words.first().and_then(|word| word.parse().ok()) else { return Some(2) };
    let argument = |index: usize| u64::from_str_radix(words.get(index + 1)?.strip_prefix("0x")?, 16).ok();
    is_plain_wait(number, |index| argument(index).unwrap_or(1)).then_some(u8::from(DELICATE_WAITS.contains(&number)))
}

fn threads(pid: u32) -> io::Result<Vec<i32>> {
    let listed = proc::folder_of(pid).join("task").read_dir()?.flatten();
    let tids = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // Prefer a thread that seldom wakes: it is the least likely to be in another call by the time that it stops.
    let wakings = |tid| proc::field(proc::folder_of(pid).join(format!("task/{tid}/status")), "voluntary_ctxt_switches");
    let mut ranked: Vec<_> =
        tids.filter_map(|tid| Some((rank(pid, tid)?, tid == pid as i32, wakings(tid), tid))).collect();
    ranked.sort_unstable();
    Ok(ranked.into_iter().map(|(.., tid)| tid).collect())
}

/// Whether the thread has enough room on its original stack. A coroutine's or signal handler's has an unknown size.
fn has_room(target: &Target, tid: i32, position: &Position) -> bool {
    target.mapping_at(position.stack).is_some_and(|stack| {
        // A thread's control block lies at the top of its stack.
        let is_threads =
            tid != target.pid as i32 && (position.stack..stack.range.end as u64).contains(&position.control_block);
        let is_own = stack.path.as_os_str() == "[stack]" || !stack.path.is_absolute() && is_threads;
        is_own && position.stack - stack.range.start as u64 > STACK_BYTES
    })
}

/// Whether the stopped thread can be borrowed. `plain_code` caches, by address, which modules are not allocators.
fn is_safe(target: &Target, thread: &Stopped, plain_code: &mut HashMap<usize, bool>) -> io::Result<bool> {
    let position = Position::of(thread.tid, thread.registers)?;
    let code =
        target.mapping_at(position.code).filter(|it| it.path.is_absolute() && has_room(target, thread.tid, &position));
    let Some(code) = code else { return Ok(false) };
    if is_c_library(code) {
        return Ok(position
            .waits_in
            .is_some_and(|number| is_plain_wait(number, |index| thread.registers.argument(index))));
    }
    let is_no_allocator = || target.exports_of(code).is_some_and(|exports| !exports.contains_key(&b"malloc"[..]));
    Ok(position.is_computing
        && !NEVER_IN.iter().any(|prefix| code.is_named(prefix))
        && *plain_code.entry(code.range.start).or_insert_with(is_no_allocator))
}

/// Stops one thread after another, each for an instant, until one is waiting or runs the program's own code.
pub fn wait_for(target: &Target) -> io::Result<Stopped> {
    let (began, mut plain_code) = (Instant::now(), HashMap::new());
    while began.elapsed() < PATIENCE {
        for tid in threads(target.pid)? {
            match Stopped::new(tid) {
                Ok(Some(thread)) if is_safe(target, &thread, &mut plain_code)? => return Ok(thread),
                Ok(_) => {}
                // The kernel refuses to trace an exiting thread with the same error as for missing rights.
                Err(error)
                    if error.raw_os_error() == Some(libc::ESRCH) || !super::stopped::is_alive(target.pid, tid) => {}
                Err(error) => return Err(error),
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(io::Error::other("none of its threads came to a point where that is safe. Try again"))
}

#[cfg(test)]
mod tests {
    use super::is_plain_wait;

    #[test]
    fn a_condition_is_a_plain_wait_and_a_lock_of_malloc_is_not() {
        let futex = |operation: i32| is_plain_wait(libc::SYS_futex, |_| (operation | libc::FUTEX_PRIVATE_FLAG) as u64);
        assert!(futex(libc::FUTEX_WAIT_BITSET | libc::FUTEX_CLOCK_REALTIME) && !futex(libc::FUTEX_WAIT));
        assert!(is_plain_wait(libc::SYS_ppoll, |_| 0) && !is_plain_wait(libc::SYS_ppoll, |_| 8));
        assert!(!is_plain_wait(libc::SYS_mmap, |_| 0));
    }
}
