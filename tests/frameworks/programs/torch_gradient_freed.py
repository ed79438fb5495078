"""Asks for reports while a thread is in the middle of `weight.grad = None`, where PyTorch gives up the GIL."""

import sys
import threading
import weakref

import gpuleak
import torch

weights = [torch.empty(1 << 20, device="cuda", requires_grad=True) for _ in range(64)]
is_done, is_freeing = threading.Event(), threading.Event()


def wait_in_the_destructor():
    weights[0].grad = torch.empty_like(weights[0])
    weakref.finalize(weights[0].grad, lambda: (is_freeing.set(), is_done.wait()))
    weights[0].grad = None


def free_again_and_again():
    is_freeing.set()
    while not is_done.is_set():
        for weight in weights:
            weight.grad = None
            weight.grad = torch.empty_like(weight)


thread = threading.Thread(target=globals()[sys.argv[1]], daemon=True)
thread.start()
is_freeing.wait()
for _ in range(20):
    gpuleak.report()
is_done.set()
thread.join()
print("unharmed")
