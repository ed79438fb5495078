//! Contexts. Ending one takes its plain, managed, pinned and registered blocks with it.

use super::{Real, allocate, on_success, overhead};
use gpuleak_capture::driver::{self, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::thread;
use gpuleak_ledger::{Block, Contexts, Owner};
use gpuleak_recording::write::Release;

pub fn create(call: Call<impl Real>, out: Out<u64>, device: i32) -> Status {
    overhead::create_context(call, device, |recorder, device| {
        recorder.contexts.create(out.get());
        thread::current().context.set(out.get());
        recorder.contexts.owner(|| Some(out.get()), Some(device))
    })
}

pub fn retain_primary(call: Call<impl Real>, device: i32) -> Status {
    let is_active = |_: &Recorder| driver::is_primary_context_active(device.try_into().ok()?);
    match recorder::if_started(is_active).flatten() {
        Some(true) => on_success(call, |recorder| recorder.note_device(device.try_into().ok())),
        _ => overhead::create_context(call, device, |_, device| Owner::Primary(device)),
    }
}

#[inline]
pub fn switch(call: Call<impl Real>, handle: u64) -> Status {
    thread::current().context.set(handle);
    call.forward()
}

pub fn attach(call: Call<impl Real>, out: Out<u64>) -> Status {
    on_success(call, |recorder| recorder.contexts.attach(out.get()))
}

pub fn destroy(call: Call<impl Real>, handle: u64) -> Status {
    end_created(call, handle, Contexts::take)
}

pub fn detach(call: Call<impl Real>, handle: u64) -> Status {
    end_created(call, handle, Contexts::detach)
}

fn end_created(call: Call<impl Real>, handle: u64, take: fn(&Contexts, u64) -> Option<Owner>) -> Status {
    let owner = recorder::if_started(|recorder| take(&recorder.contexts, handle)).flatten();
    let status = end(call, owner);
    if status != SUCCESS {
        recorder::if_started(|recorder| recorder.contexts.put_back(handle, owner));
    }
    status
}

pub fn reset_primary(call: Call<impl Real>, device: i32) -> Status {
    end(call, device.try_into().ok().map(Owner::Primary))
}

/// `cudaDeviceReset`. Where a driver answers, the hook beneath knows better which context this ends, if any.
pub fn reset_runtime(call: Call<impl Real>) -> Status {
    let device = recorder::if_started(|_| {
        let has_driver = driver::symbol(c"cuDevicePrimaryCtxReset").is_some();
        (!has_driver).then(|| allocate::current_device(call.entry, call.target))?
    });
    end(call, device.flatten().map(Owner::Primary))
}

/// Only the last release resets a primary context. The driver is asked, since we may not have seen every retain.
pub fn release_primary(call: Call<impl Real>, device: Option<i32>) -> Status {
    recorder::if_started(Recorder::sample_cards_before_teardown);
    let status = call.forward();
    if status == SUCCESS {
        recorder::if_started(|recorder| {
            let candidates = recorder.devices().filter(|&known| device.is_none_or(|device| device == i32::from(known)));
            for ended in candidates.filter(|&known| driver::is_primary_context_active(known) == Some(false)) {
                tear_down(recorder, Owner::Primary(ended), recorder.blocks.take_all_of(Owner::Primary(ended)));
            }
        });
    }
    status
}

fn end(call: Call<impl Real>, owner: Option<Owner>) -> Status {
    let Some(owner) = owner else { return call.forward() };
    let taken = recorder::if_started(|recorder| {
        recorder.sample_cards_before_teardown();
        recorder.blocks.take_all_of(owner)
    });
    let taken = taken.unwrap_or_default();
    let status = call.forward();
    recorder::if_started(|recorder| match status {
        SUCCESS => tear_down(recorder, owner, taken),
        _ => taken.into_iter().for_each(|(address, block)| recorder.insert_block(address, block)),
    });
    status
}

fn tear_down(recorder: &Recorder, owner: Owner, blocks: Vec<(u64, Block)>) {
    overhead::forget_handles();
    recorder.overheads.end_context(owner);
    recorder.note_teardown();
    for (address, block) in blocks {
        recorder.remove_segments(address, 1);
        super::imports::OPENED.of(recorder).remove(&address);
        recorder.freed(address, block.charge, Release::Teardown);
    }
}
