"""Gradients are kept from every step. They are allocated on an autograd thread, under each of PyTorch's allocators.
verdict: leak
holder: snapshots
environment: PYTORCH_CUDA_ALLOC_CONF=backend:native
environment: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
environment: PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync
"""
import json
import torch
from torch import nn

model = nn.Sequential(nn.Linear(1000, 2000), nn.ReLU(), nn.Linear(2000, 10)).cuda()
snapshots = []
for step in range(60):
    model.zero_grad()
    loss = model(torch.randn(256, 1000, device="cuda")).square().mean()
    loss.backward()  # BLAME
    snapshots.append(model[0].weight.grad)
torch.cuda.synchronize()
print("TRUTH", json.dumps({"live_bytes": torch.cuda.memory_allocated(), "peak_bytes": torch.cuda.max_memory_allocated()}))
