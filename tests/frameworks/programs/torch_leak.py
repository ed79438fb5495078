"""Keeps one tensor from every step, and prints PyTorch's own account."""

import json

import torch

weights = torch.ones(1000, device="cuda")
history = []
for _ in range(300):
    batch = torch.ones(1024, 1000, device="cuda")
    history.append(batch[:256] * weights)  # LEAK
    del batch
print(json.dumps({"live": torch.cuda.memory_allocated(), "peak": torch.cuda.max_memory_allocated()}))
