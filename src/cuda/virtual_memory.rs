//! `cuMemCreate` and the calls that keep its memory alive. It belongs to no context.

use super::Real;
use super::allocate::forward_innermost;
use crate::pools;
use gpuleak_capture::driver::{Location, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::process;
use gpuleak_capture::recorder::{self, CudaRequest, Recorder};
use gpuleak_ledger::{Hold, VirtualMemory};
use gpuleak_recording::write::Release;

pub fn create(call: Call<impl Real>, out: Out<u64>, bytes: u64, location: impl FnOnce() -> Location) -> Status {
    let name = call.entry.name();
    let (status, is_ours) = forward_innermost(call);
    if is_ours {
        let Location { memory, device } = location();
        let request = CudaRequest { classify: pools::claim, call: name, memory, device, is_ordered: false, bytes };
        process::starting(|recorder| match status {
            SUCCESS => recorder.created(out.get(), &request),
            _ => recorder.cuda_refused(&request),
        });
    }
    status
}

pub fn map(call: Call<impl Real>, address: u64, bytes: u64, handle: u64) -> Status {
    super::on_success(call, |recorder| recorder.mapped(&(address..address.saturating_add(bytes)), handle, pools::claim))
}

pub fn retain(call: Call<impl Real>, out: Out<u64>, address: u64) -> Status {
    super::on_success(call, |recorder| recorder.virtual_memory.retain(out.get(), address))
}

pub fn release(call: Call<impl Real>, handle: u64) -> Status {
    end(call, |memory| memory.take_handle(handle), |_, _| {})
}

pub fn unmap(call: Call<impl Real>, address: u64, bytes: u64) -> Status {
    let segments = recorder::if_started(|recorder| recorder.remove_segments(address, bytes)).unwrap_or_default();
    // The segments' sites must still hold them when their kind is looked up.
    let settle = |recorder: &Recorder, status| match status {
        SUCCESS => recorder.unmapped(&segments),
        _ => segments.iter().for_each(|&(start, segment)| recorder.add_segment(start, segment)),
    };
    end(call, |memory| memory.take_mappings(address, bytes), settle)
}

pub fn free_addresses(call: Call<impl Real>, address: u64, bytes: u64) -> Status {
    recorder::if_started(|recorder| recorder.addresses_freed(&(address..address.saturating_add(bytes))));
    call.forward()
}

fn end(
    call: Call<impl Real>,
    take: impl FnOnce(&VirtualMemory) -> Vec<Hold>,
    settle: impl FnOnce(&Recorder, Status),
) -> Status {
    let holds = recorder::if_started(|recorder| take(&recorder.virtual_memory)).unwrap_or_default();
    let status = call.forward();
    recorder::if_started(|recorder @ Recorder { virtual_memory: memory, .. }| {
        settle(recorder, status);
        match status {
            SUCCESS => memory.end(holds).into_iter().for_each(|charge| recorder.released(charge, Release::Freed)),
            _ => memory.put_back(holds),
        }
    });
    status
}
