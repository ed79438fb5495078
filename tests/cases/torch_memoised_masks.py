"""An unbounded memo over a finite set of keys fills ever more slowly, and is still missing a few at exit.
verdict: healthy
"""
import functools
import random
import torch


@functools.cache
def mask(length):
    return torch.ones(512, 512, device="cuda").triu_(length)


rng = random.Random(0)
for step in range(1000):
    total = (torch.randn(512, 512, device="cuda") * mask(rng.randrange(250))).sum().item()
