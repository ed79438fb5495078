"""Sets up the works named in the arguments. For each line `WORK [FRAMES]` on stdin, times a round, in ns a call."""

import os
import sys
import time


def torch_work():
    import torch

    if "history" in sys.argv:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
    device = torch.device("cuda")
    return 5000, lambda: torch.empty(256, device=device), torch.cuda.synchronize


def age_work():
    """As many tensors as either model makes in two minutes."""
    _, make_tensor, finish = torch_work()
    return 4_800_000, make_tensor, finish


def resnet_work(batch=8, side=64):
    import torch
    import torchvision

    model = torchvision.models.resnet18().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    images, labels = torch.randn(batch, 3, side, side, device="cuda"), torch.arange(batch, device="cuda")

    def step():
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        # No tensor outlives the step, so hooks.py can switch between any two.
        optimizer.zero_grad()

    return 4, step, torch.cuda.synchronize


def large_resnet_work():
    return resnet_work(256, 224)


def gpt2_work():
    import torch
    import transformers

    with torch.device("cuda"):
        model, tokens = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval(), torch.arange(8)[None]
    return 4, torch.no_grad()(lambda: model(tokens)), torch.cuda.synchronize


def cupy_work():
    import cupy

    return 5000, lambda: cupy.empty(256), lambda: None


def jax_work():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    array, add_one = jax.numpy.zeros(256), jax.jit(lambda array: array + 1)
    return 1000, lambda: add_one(array), lambda: add_one(array).block_until_ready()


def numba_work():
    from numba import cuda

    return 500, lambda: cuda.device_array(256), lambda: None


def mxnet_work():
    import mxnet

    gpu = mxnet.gpu()
    return 1000, lambda: mxnet.nd.zeros(256, gpu), mxnet.nd.waitall


def tensorflow_work():
    import tensorflow as tf

    array = tf.zeros(256)
    return 1000, lambda: tf.raw_ops.Neg(x=array), lambda: None


def theano_work():
    import pygpu

    context = pygpu.init("cuda0")
    return 5000, lambda: pygpu.empty(256, context=context), lambda: None


def timed(more_frames, calls, call, finish):
    if more_frames > 0:
        return timed(more_frames - 1, calls, call, finish)
    # Another process has had the core and the card since the last round.
    call()
    finish()
    began = time.perf_counter()
    for _ in range(calls):
        call()
    finish()
    return (time.perf_counter() - began) * 1e9 / calls


def pin(core):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def set_up(names):
    return {name: globals()[name + "_work"]() for name in names if name != "history"}


if __name__ == "__main__":
    works = set_up(sys.argv[1:])
    for line in sys.stdin:
        name, _, frames = line.strip().partition(" ")
        # The module, the innermost `timed` and the call itself are frames too.
        print(timed(int(frames or 0) - 3, *works[name]), flush=True)
