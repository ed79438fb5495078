//! One errand: borrow a thread at a safe moment, have it start another, and give it back.

use super::arch::CODE_BYTES;
use super::borrowed::Borrowed;
use super::errand::Errand;
use super::library::Library;
use super::moment;
use super::target::Target;
use crate::ptrace::Tracee;
use std::ffi::CStr;
use std::io;
use std::time::{Duration, Instant};

/// How long to wait for the reply: longer than the wait for a census and its trials, and than detaching takes.
const PATIENCE: Duration = Duration::from_secs(40);

fn launch(target: &Target, thread: &Borrowed, errand: &Errand) -> io::Result<u64> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let arguments = [0, errand.bytes(), access as u64, flags as u64, u64::MAX, 0];
    let address = thread.call_system(target.function("mmap")?, &arguments)?;
    let start = || {
        errand.write(thread.tracee(), address)?;
        thread.call_system(
            target.function("mprotect")?,
            &[address, CODE_BYTES, (libc::PROT_READ | libc::PROT_EXEC) as u64],
        )?;
        thread.call(address, &[address + CODE_BYTES])?;
        errand.check_launch(thread.tracee(), address)
    };
    start().map(|()| address).inspect_err(|_| {
        let _ = target.function("munmap").and_then(|munmap| thread.call_system(munmap, &[address, errand.bytes()]));
    })
}

/// Calls `function` in the process, and returns its reply or the loader's error message.
pub fn run_errand(pid: u32, library: &Library, function: &CStr, argument: &[u8]) -> io::Result<Vec<u8>> {
    let target = Target::read(pid)?;
    let errand = Errand::new(&target, library, function, argument)?;
    let address = launch(&target, &Borrowed::new(&target, moment::wait_for(&target)?)?, &errand)?;
    let began = Instant::now();
    loop {
        match errand.reply(Tracee(pid as i32), address)? {
            Some(reply) => return Ok(reply),
            None if began.elapsed() > PATIENCE => {
                return Err(io::Error::other("it has not answered. It may be stopped, or stuck in loading a library"));
            }
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}
