"""functools.cache on a method keeps every instance, with its tensor.
verdict: leak
holder: norm
"""
import functools
import torch


class Sample:
    def __init__(self):
        self.pixels = torch.randn(1024, 1024, device="cuda")  # BLAME

    @functools.cache  # noqa: B019
    def norm(self):
        return self.pixels.norm().item()


for step in range(100):
    Sample().norm()
