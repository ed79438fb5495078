"""A cache of embeddings of varied sizes evicts at random once it is over its budget in bytes.
verdict: healthy
"""
import random
import torch

rng, cache = random.Random(0), {}
for request in range(1500):
    key = rng.randrange(100_000)
    if key not in cache:
        cache[key] = torch.randn(rng.randint(100, 2000), 256, device="cuda")
    score = cache[key].square().mean().item()
    while sum(entry.nbytes for entry in cache.values()) > 300 << 20:
        del cache[rng.choice(list(cache))]
