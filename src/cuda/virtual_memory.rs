//! `cuMemCreate` and the calls that keep its memory alive. It belongs to no context.

use super::allocate::{Location, forward_innermost};
use super::{Real, SUCCESS, Status};
use crate::loader::{Call, Out};
use crate::recorder::{self, CudaRequest};
use gpuleak_ledger::{Charge, Hold, VirtualMemory};
use gpuleak_recording::write::Release;

pub fn create(call: Call<impl Real>, out: Out<u64>, bytes: u64, location: impl FnOnce() -> Location) -> Status {
    let name = call.entry.name();
    let (status, is_ours) = forward_innermost(call);
    if is_ours {
        let Location { memory, device } = location();
        let request = CudaRequest { call: name, memory, device, is_ordered: false, bytes };
        recorder::starting(|recorder| match status {
            SUCCESS => recorder.virtual_memory.create(out.get(), recorder.cuda_allocated(&request)),
            _ => recorder.cuda_refused(&request),
        });
    }
    status
}

pub fn map(call: Call<impl Real>, address: u64, bytes: u64, handle: u64) -> Status {
    super::on_success(call, |recorder| {
        if let Some(charge) = recorder.virtual_memory.map(address, bytes, handle) {
            recorder.place(address, Charge { bytes, ..charge });
        }
    })
}

pub fn retain(call: Call<impl Real>, out: Out<u64>, address: u64) -> Status {
    super::on_success(call, |recorder| recorder.virtual_memory.retain(out.get(), address))
}

pub fn release(call: Call<impl Real>, handle: u64) -> Status {
    end(call, |memory| memory.take_handle(handle))
}

pub fn unmap(call: Call<impl Real>, address: u64, bytes: u64) -> Status {
    recorder::if_started(|recorder| recorder.segments.remove(address, bytes));
    end(call, |memory| memory.take_mappings(address, bytes))
}

fn end(call: Call<impl Real>, take: impl FnOnce(&VirtualMemory) -> Vec<Hold>) -> Status {
    let holds = recorder::if_started(|recorder| take(&recorder.virtual_memory)).unwrap_or_default();
    let status = call.forward();
    recorder::if_started(|recorder| match status {
        SUCCESS => {
            recorder.virtual_memory.end(holds).into_iter().for_each(|charge| recorder.released(charge, Release::Freed))
        }
        _ => recorder.virtual_memory.put_back(holds),
    });
    status
}
