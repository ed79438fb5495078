//! Under `gpuleak fit`, serving requests for the card's memory from the host's. The hooks above count it as the card's.

use super::Real;
use crate::pools;
use gpuleak_capture::driver::{self, Location, OUT_OF_MEMORY, PoolProperties, SUCCESS, Status};
use gpuleak_capture::fit::{self, Loan};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::process;
use gpuleak_linux::hint::rarely;
use gpuleak_recording::Memory;

/// Under `gpuleak fit`, `instead` gets the real function and answers for it.
#[inline(always)]
fn replaced<F: Real>(call: Call<F>, instead: impl FnOnce(F) -> Status) -> Call<impl Real> {
    let Call { entry, driver_thread, target, caller, real } = call;
    let real = move || if rarely(fit::is_asked_for()) { instead(real) } else { real() };
    Call { entry, driver_thread, target, caller, real }
}

#[cold]
fn grant(real: impl Real, out: Out<u64>, bytes: u64, kind: fn(u64) -> Loan, take: fn(u64) -> Option<u64>) -> Status {
    let borrow = || {
        let loan = fit::with(|fit, recorder| fit.lend(recorder, bytes, || take(bytes).map(kind)))?;
        loan.map(|(Loan::Block(value) | Loan::Handle(value))| out.set(value))
    };
    process::starting(|_| ());
    let is_crowded = fit::with(|fit, recorder| fit.would_crowd_the_card(recorder, bytes)) == Some(true);
    let is_pool = pools::is_pytorch_growing();
    // A pool that hoards is refused once, so that it empties its cache and asks again.
    let is_hoarding = is_pool && fit::with(|fit, recorder| fit.is_hoarding(recorder)) == Some(true);
    let answer = match is_crowded && is_pool {
        true if is_hoarding => Some(OUT_OF_MEMORY),
        true if borrow().is_some() => None,
        _ => Some(real()),
    };
    let status = match answer {
        None => SUCCESS,
        Some(OUT_OF_MEMORY) if !is_hoarding && borrow().is_some() => SUCCESS,
        Some(SUCCESS) => {
            // The driver has reused this address or handle, so any loan still listed there ended with its context.
            fit::with(|fit, recorder| fit.take_back(recorder, kind(out.get())));
            SUCCESS
        }
        Some(status) => status,
    };
    // Store the state now, since the program may end in a way that leaves no time for it.
    fit::with(|fit, recorder| fit.store(recorder));
    status
}

#[inline(always)]
pub fn block(call: Call<impl Real>, out: Out<u64>, bytes: u64) -> Call<impl Real> {
    replaced(call, move |real| grant(real, out, bytes, Loan::Block, driver::allocate_on_host))
}

#[inline(always)]
pub fn free(call: Call<impl Real>, address: u64) -> Call<impl Real> {
    replaced(call, move |real| {
        let was_lent = fit::with(|fit, recorder| fit.take_back(recorder, Loan::Block(address))) == Some(true);
        was_lent.then(|| driver::free_on_host(address)).flatten().unwrap_or_else(real)
    })
}

pub fn create(call: Call<impl Real>, out: Out<u64>, bytes: u64, properties: Out<PoolProperties>) -> Call<impl Real> {
    replaced(call, move |real| match Location::of(properties.get()).memory {
        Memory::Device => grant(real, out, bytes, Loan::Handle, driver::create_on_host),
        _ => real(),
    })
}

pub fn release(call: Call<impl Real>, handle: u64) -> Call<impl Real> {
    replaced(call, move |real| {
        fit::with(|fit, recorder| fit.take_back(recorder, Loan::Handle(handle)));
        real()
    })
}
