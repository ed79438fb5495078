"""A recursive model keeps one node's state from every tree, each through another stack.
verdict: leak
holder: cache
"""

import json
import random
import torch

random.seed(0)
leaf, cache = torch.zeros(16384, device="cuda"), []


def encode(words, keep):
    if words == 1:
        state = leaf + 1  # BLAME
        if keep:
            cache.append(state)
        return state
    split, side = random.choice([1, words - 1, random.randint(1, words - 1)]), random.random() < 0.5
    left = encode(split, keep and (split * 2 > words or split * 2 == words and side))
    right = encode(words - split, keep and (split * 2 < words or split * 2 == words and not side))
    return left + right


for tree in range(200):
    encode(random.randint(20, 40), True)
print("TRUTH", json.dumps({"kept_bytes": sum(state.nbytes for state in cache)}))
