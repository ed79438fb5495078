//! The crashing stack. It may be corrupt and any lock may be held, so a helper process reads it, without the heap.

use crate::python;
use crate::python::object::TextBuffer;
use crate::stack::MAX_FRAMES;
use crate::stack::frame::{Registers, Rule};
use crate::stack::{rule, unwind};
use crate::sys::{change_mask, helper, modules, signal_action, signal_set};
use gpuleak_recording::notes::{CrashFrame, Module};
use gpuleak_recording::write::Writer;
use std::borrow::Cow;
use std::time::Duration;

pub const TIME_LIMIT: Duration = Duration::from_secs(1);
/// A limit, so that runaway recursion leaves room in the crash record for native frames too.
const MAX_PYTHON_FRAMES: usize = 100;

pub fn record_stack(writer: &Writer, context: usize) {
    let mut executable = [0; libc::PATH_MAX as usize];
    // SAFETY: the buffer is as long as stated. A helper has no such link, since its first thread has ended.
    let length =
        unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), executable.as_mut_ptr().cast(), executable.len() - 1) };
    let executable = &executable[..length.max(0) as usize];
    let records: [&dyn Fn(); 2] =
        [&|| record_python_frames(writer), &|| record_native_frames(writer, context, executable)];
    for record in records {
        helper::run(TIME_LIMIT, || {
            exit_on_fault();
            record();
        });
    }
}

/// Makes a fault end the helper quietly. On older kernels its core dump would kill all who share its memory.
pub fn exit_on_fault() {
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: ends only the helper.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    for signal in signal_action::CRASHES {
        signal_action::set_handler(signal, leave as *const () as libc::sighandler_t);
    }
    change_mask(libc::SIG_UNBLOCK, &signal_set(&signal_action::CRASHES));
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).into()
}

fn record_python_frames(writer: &Writer) {
    let (mut file, mut function): (TextBuffer, TextBuffer) = ([0; _], [0; _]);
    for frame in python::interpreter().into_iter().flat_map(python::Interpreter::frames).take(MAX_PYTHON_FRAMES) {
        if let Some(line) = frame.line() {
            let (file, function) = (text(frame.file().encode(&mut file)), text(frame.function().encode(&mut function)));
            writer.add_crash_frame(&CrashFrame::Python { file, function, line });
        }
    }
}

/// The size and time that identify a file without a build id. None if it has changed since the program started.
fn size_and_time(path: *const libc::c_char) -> Option<(u64, i64)> {
    // SAFETY: the path ends in a zero, and all zeros are a valid status.
    let (result, status) = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::stat(path, &mut status), status)
    };
    let changed_unix_ms = status.st_ctime * 1000 + status.st_ctime_nsec / 1_000_000;
    (result == 0 && changed_unix_ms as u64 <= super::origin::get().unix_ms)
        .then_some((status.st_size as u64, status.st_mtime * 1_000_000_000 + status.st_mtime_nsec))
}

fn record_native_frames(writer: &Writer, context: usize, executable: &[u8]) {
    let mut frames = 0;
    let record = |address: usize| {
        modules::with_module_at(address, |loaded| {
            let path = text(if loaded.path.is_empty() { executable } else { loaded.path.to_bytes() });
            let file = if loaded.path.is_empty() { executable.as_ptr().cast() } else { loaded.path.as_ptr() };
            let size_and_time = loaded.build_id().is_none().then(|| size_and_time(file)).flatten();
            let module = Module { path, build_id: loaded.build_id().unwrap_or_default().into(), size_and_time };
            writer.add_crash_frame(&CrashFrame::Native { module, offset: (address - loaded.bias) as u64 });
        });
        frames += 1;
        frames < MAX_FRAMES
    };
    // SAFETY: this is the helper.
    unsafe { walk_from(context, record) };
}

/// Visits the frames that a signal interrupted, until `visit` returns false.
///
/// # Safety
/// Only for a helper that has called [`exit_on_fault`], where a fault only ends the walk.
pub unsafe fn walk_from(context: usize, visit: impl FnMut(usize) -> bool) {
    // SAFETY: as the caller promises.
    let read = |address| unsafe { unwind::read_within(0..usize::MAX, address) };
    let Some(mut registers) = Registers::in_context(context, read) else { return };
    // A call through a bad pointer has only left its return address.
    registers.pc = registers.pc.max(1);
    let rule_at = |pc| rule::at(pc).unwrap_or(if pc == registers.pc { Rule::JUST_CALLED } else { Rule::End });
    unwind::walk(registers, read, rule_at, visit);
}
