"""Trains without keeping anything, and prints PyTorch's own account."""

import json

import autograd_thread
import torch

weights = torch.ones(512, 512, device="cuda", requires_grad=True)
for _ in range(300):
    batch = torch.ones(512, 512, device="cuda")
    loss = (batch @ weights).relu().sum()
    loss.backward()
    with torch.no_grad():
        weights -= 0.1 * weights.grad
    weights.grad = None
print(json.dumps({"live": torch.cuda.memory_allocated(), "peak": torch.cuda.max_memory_allocated()}))
autograd_thread.let_finish()
