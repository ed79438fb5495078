//! Backward passes, whose tensors are made on autograd's threads and belong to the line that called `backward()`.

use crate::loader::Call;
use crate::pools::needs::Need;
use crate::pools::{Errand, StackArguments};
use crate::recorder::{self, Recorder};
use crate::thread::{self, Scoped};
use gpuleak_ledger::lock;
use gpuleak_linux::hint::rarely;
use gpuleak_recording::RecordId;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

hooks! {
    /// 2.16 gave `execute` one more argument.
    pub static HOOKS: Framework -> usize;

    execute "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"
        (a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, rest: StackArguments)
        => |call| on_backward(call);
    execute_2_16 "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_b"
        (a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, rest: StackArguments)
        => |call| on_backward(call);
    thread_init "_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb"
        (engine: usize, device: usize, queue: usize, counted: usize)
        => |call| on_autograd_thread(call);
}

const ENGINE: &[&str] = &["libtorch_python", "libtorch_cpu"];
const LOSS: &str = "This PyTorch's backward passes cannot be followed, so what they allocate has no Python line.";

pub(super) static NEEDS: [Need; 2] = [
    Need::new(ENGINE, &[&execute::ENTRY, &execute_2_16::ENTRY], LOSS),
    Need::new(ENGINE, &[&thread_init::ENTRY], LOSS),
];

/// The Python stacks of the `backward()` calls in progress. Autograd threads have no frames of their own to show.
#[derive(Default)]
pub struct BackwardPasses {
    open: Mutex<Vec<RecordId>>,
    /// The stack that all of them share.
    published: AtomicU32,
}

impl BackwardPasses {
    /// Changes the list, and says whether the calls in it differ.
    fn update(&self, change: impl FnOnce(&mut Vec<RecordId>)) -> bool {
        let mut open = lock(&self.open);
        change(&mut open);
        let differ = open.iter().any(|stack| Some(stack) != open.first());
        self.published.store(open.first().filter(|_| !differ).map_or(0, |stack| stack.0), Relaxed);
        differ
    }
}

struct OpenPass(RecordId);

impl Drop for OpenPass {
    fn drop(&mut self) {
        recorder::if_started(|recorder| {
            recorder.adapters.pytorch.update(|open| {
                open.iter().position(|&stack| stack == self.0).map(|index| open.swap_remove(index));
            })
        });
    }
}

fn on_backward(call: Call<impl FnOnce() -> usize>) -> usize {
    // A pass nested in another, as in checkpointing, belongs to the outer one's line.
    let is_nested = thread::current().is_autograd.get();
    let _open = (!is_nested).then(|| {
        recorder::if_started(|recorder| {
            let stack = recorder.python_stack();
            if recorder.adapters.pytorch.update(|open| open.push(stack)) {
                recorder.blind_spot(
                    "Different lines ran backward() at the same time; what they allocated then has no line.",
                );
            }
            OpenPass(stack)
        })
    });
    call.forward()
}

fn on_autograd_thread(call: Call<impl FnOnce() -> usize>) -> usize {
    let _autograd = Scoped::set(&thread::current().is_autograd, true);
    call.forward()
}

#[inline]
pub fn errand(recorder: &Recorder) -> Option<Errand> {
    rarely(thread::current().is_autograd.get())
        .then(|| Errand { stack: RecordId(recorder.adapters.pytorch.published.load(Relaxed)), is_backward: true })
}
