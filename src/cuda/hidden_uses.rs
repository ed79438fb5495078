//! Calls after which memory may be used unseen. A use that is hidden must count as unknown, never as none.

use super::Real;
use gpuleak_capture::driver::{self, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::jump_by;
use gpuleak_capture::recorder::{self, Recorder};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Name prefixes of the driver's calls that use memory. A later release may add such a call that has no row.
const USING: [&str; 5] = ["cuMemcpy", "cuMemset", "cuLaunch", "cuMemBatch", "cuFabricCpy"];

/// A call whose arguments are not read.
pub fn unread(call: Call<impl Real>) -> Status {
    let status = call.forward();
    if status == SUCCESS {
        recorder::if_started(Recorder::hide_uses);
    }
    status
}

/// A call that gives a texture, a device or another process its own way to the block at an address.
pub fn shared(call: Call<impl Real>, address: impl FnOnce() -> Option<u64>) -> Status {
    let status = call.forward();
    if let Some(address) = (status == SUCCESS).then(address).flatten() {
        recorder::if_started(|recorder| {
            recorder.note_shared(driver::range_of(address).unwrap_or(address..address + 1))
        });
    }
    status
}

/// `CUDA_RESOURCE_DESC` starts with its kind, and has an address next unless it is of an array.
pub fn texture(call: Call<impl Real>, resource: Out<[u64; 2]>) -> Status {
    const LINEAR: u32 = 2;
    shared(call, || Some(resource.get()).filter(|&[kind, _]| kind as u32 >= LINEAR).map(|[_, address]| address))
}

pub fn may_use_memory(name: &[u8]) -> bool {
    USING.iter().any(|start| name.starts_with(start.as_bytes())) && !name.starts_with(b"cuLaunchHostFunc")
}

macro_rules! trampolines {
    ($($slot:literal)*) => { [$(trampoline::<$slot> as unsafe extern "C" fn()),*] };
}

static TRAMPOLINES: [unsafe extern "C" fn(); 16] = trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
static TARGETS: [AtomicUsize; TRAMPOLINES.len()] = [const { AtomicUsize::new(0) }; _];

extern "C" fn route<const SLOT: usize>() -> usize {
    recorder::if_started(Recorder::hide_uses);
    TARGETS[SLOT].load(Acquire)
}

/// It needs no signature, since it jumps to the real function.
#[unsafe(naked)]
unsafe extern "C" fn trampoline<const SLOT: usize>() {
    jump_by!(route::<SLOT>)
}

/// What to hand the program in place of a function whose signature is not known. Runtimes fetch every function there
/// is, so uses count as hidden only once it is called.
pub fn wrap_unknown(target: usize) -> usize {
    let takes =
        |slot: &AtomicUsize| slot.compare_exchange(0, target, AcqRel, Acquire).map_or_else(|it| it == target, |_| true);
    TARGETS.iter().position(takes).map_or_else(
        || {
            recorder::admit(
                "The program fetched more unknown copies and launches than gpuleak can wrap, \
                 so a block in use may look unused.",
            );
            target
        },
        |slot| TRAMPOLINES[slot] as usize,
    )
}

pub fn wrapped() -> impl Iterator<Item = (usize, usize)> {
    let pairs = TRAMPOLINES.iter().zip(&TARGETS).map(|(&wrapper, target)| (wrapper as usize, target.load(Acquire)));
    pairs.filter(|&(_, target)| target != 0)
}
