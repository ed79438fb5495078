"""The first forward pass through 200 layers keeps an activation for each. That grows steadily, but is no leak.
verdict: oom-working-set
"""
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction((2 << 30) / torch.cuda.get_device_properties(0).total_memory)
model = nn.Sequential(*[nn.Sequential(nn.Linear(256, 256), nn.ReLU()) for _ in range(200)]).cuda()
batch = torch.randn(16384, 256, device="cuda")
loss = model(batch).sum()  # BLAME
