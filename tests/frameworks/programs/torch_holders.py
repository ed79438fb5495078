"""Keeps tensors alive in the way that the argument names."""

import functools
import gc
import sys

import torch

MIB = 1 << 20
STEPS = 300


def block(mib=1):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


class Trainer:
    def __init__(self):
        self.name = "trainer"
        self.samples = []


class Ring:
    def __init__(self, mib):
        self.me = self
        self.data = block(mib)


history, failures, losses, trainer, total = [], [], [], Trainer(), 0


def global_list():
    for _ in range(STEPS):
        history.append(block())


def attribute():
    for _ in range(STEPS):
        trainer.samples.append(block())


def gradients():
    for _ in range(STEPS):
        weight = torch.empty(1, device="cuda").expand(MIB // 4).detach().requires_grad_()
        weight.grad = block().view(torch.float32)
        history.insert(0, weight)


def gradients_behind_a_big_heap():
    gc.disable()
    # A list is searched from its end, so the weights come last.
    history.extend([number] for number in range(2000000))
    gradients()


def main():
    results = []
    for _ in range(STEPS):
        results.append(block())


def serve():
    decoded = block()
    raise ValueError(len(decoded))


def saved_exceptions():
    for _ in range(STEPS):
        try:
            serve()
        except ValueError as error:
            failures.append(error)


@functools.cache
def mask(_length):
    return block()


def cache():
    for length in range(STEPS):
        mask(length)


def loss_of(weights):
    return (weights * torch.ones(512, 512, device="cuda")).sum()


def list_of_losses():
    weights = torch.ones(512, 512, device="cuda", requires_grad=True)
    for _ in range(STEPS):
        losses.append(loss_of(weights))


def running_sum():
    global total
    weights = torch.ones(512, 512, device="cuda", requires_grad=True)
    for _ in range(STEPS):
        total += loss_of(weights)


def cycles():
    gc.disable()
    for _ in range(STEPS):
        Ring(1)


def attempt(first_mib, second_mib):
    activations = block(first_mib)
    return activations, block(second_mib)


def retry_inside_except():
    try:
        attempt(600, 600)
    except torch.OutOfMemoryError:
        attempt(300, 300)


def uncollected_cycle():
    gc.disable()
    Ring(600)
    block(600)


def ordinary_error():
    attempt(600, 600)


def overrides():
    calls = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, _types, args=(), kwargs=None):
            calls.append(function)
            return super().__torch_function__(function, _types, args, kwargs)

        def data_ptr(self):
            calls.append("data_ptr")

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _types, args=(), kwargs=None):
            if function is not torch.empty:
                calls.append(function)
            return function(*args, **(kwargs or {}))

    weights = torch.ones(512, 512, device="cuda", requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, calls.append):
        losses.append(loss_of(weights))
    failures.append(block().as_subclass(Watched))
    calls.clear()
    with Mode():
        global_list()
        print("by the walk:", calls)
        # Overrides must still work afterwards.
        weights.dim()
        print("by the program:", len(calls))


globals()[sys.argv[1]]()
