//! Backward passes, whose tensors are made on autograd's threads and belong to the line that called `backward()`.

use crate::pools::needs::Need;
use gpuleak_capture::arch::ResultAddress;
use gpuleak_capture::fit;
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, PerRecording, Recorder};
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_ledger::lock;
use gpuleak_recording::trace::Moment;
use gpuleak_recording::{RecordId, calls};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

// 2.16 gave `execute` one more argument.
hooks! {
    linked;

    execute "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"
        (result: ResultAddress, engine: usize, roots: usize, inputs: usize, keeps_graph: u8, creates_graph: u8, accumulates: u8, outputs: usize)
        => |call| on_backward(call, creates_graph != 0, accumulates != 0);
    execute_2_16 "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_b"
        (result: ResultAddress, engine: usize, roots: usize, inputs: usize, keeps_graph: u8, creates_graph: u8, accumulates: u8, outputs: usize,
         flag: u8)
        => |call| on_backward(call, creates_graph != 0, accumulates != 0);
    thread_init "_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb"
        (engine: usize, device: usize, queue: usize, counted: usize)
        => |call| on_autograd_thread(call);
    evaluate_function
        "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE"
        (engine: usize, task: usize, node: Out<u64>, inputs: usize, queue: usize)
        => |call| on_node(call, node);
}

const ENGINE: &[&str] = &["libtorch_python", "libtorch_cpu"];
const LOSS: &str = "This PyTorch's backward passes cannot be followed, so what they allocate has no Python line.";

pub(super) static NEEDS: [Need; 2] = [
    Need::new(ENGINE, &[&execute::ENTRY, &execute_2_16::ENTRY], LOSS),
    Need::new(ENGINE, &[&thread_init::ENTRY], LOSS),
];

/// The Python stacks of the `backward()` calls in progress. Autograd threads have no frames of their own to show.
static OPEN_PASSES: PerRecording<Mutex<Vec<RecordId>>> = PerRecording::new();

/// Changes [`OPEN_PASSES`], and says whether their stacks differ. If not, the recorder gets the stack that they share.
fn update(recorder: &Recorder, change: impl FnOnce(&mut Vec<RecordId>)) -> bool {
    let mut open = lock(OPEN_PASSES.of(recorder));
    change(&mut open);
    recorder.backward_passes.store(open.len() as u32, std::sync::atomic::Ordering::SeqCst);
    let differ = open.iter().any(|stack| Some(stack) != open.first());
    recorder.backward_stack.store(open.first().filter(|_| !differ).map_or(0, |stack| stack.0), Relaxed);
    differ
}

struct OpenPass(RecordId);

impl Drop for OpenPass {
    fn drop(&mut self) {
        fit::with(|fit, recorder| fit.reached(recorder, Moment::BackwardEnd));
        recorder::if_started(|recorder| {
            update(recorder, |open| {
                open.iter().position(|&stack| stack == self.0).map(|index| open.swap_remove(index));
            })
        });
    }
}

fn on_backward(call: Call<impl FnOnce() -> usize>, creates_graph: bool, accumulates: bool) -> usize {
    // A pass nested in another, as in checkpointing, belongs to the outer one's line.
    let is_nested = thread::current().runs_backward_passes.get();
    let _has_open_pass = Scoped::set(&thread::current().has_open_pass, true);
    let _open = (!is_nested).then(|| {
        fit::with(|fit, recorder| fit.reached(recorder, Moment::Backward));
        recorder::if_started(|recorder| {
            if creates_graph {
                recorder.count_call(if accumulates { calls::CREATE_GRAPH } else { calls::HIGHER_ORDER_GRAD });
            }
            if accumulates || !creates_graph {
                recorder.writer.count_backward_pass();
            }
            let stack = recorder.python_stack();
            if update(recorder, |open| open.push(stack)) {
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
    let _autograd = Scoped::set(&thread::current().runs_backward_passes, true);
    call.forward()
}

/// Notes the running node, whose vtable tells its type. Without this hook, finding a tensor's site is only slower.
fn on_node(call: Call<impl FnOnce() -> usize>, node: Out<u64>) -> usize {
    let thread = thread::current();
    // Autograd's threads may have started before gpuleak attached.
    let _autograd = (!thread.has_open_pass.get()).then(|| Scoped::set(&thread.runs_backward_passes, true));
    let _node = [&thread.node_table, &thread.node_key].map(|cell| Scoped::set(cell, node.get()));
    call.forward()
}
