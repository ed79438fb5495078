"""A hand-written normalisation layer updates its running variance with gradients on, so the buffer keeps every step's input.
verdict: leak
never: -> sample
fixed: --fixed
holder: running_var
"""

import json
import sys
import time
import torch
from torch import nn


class RunningScale(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x):
        if self.training:
            sample = x.detach() if "--fixed" in sys.argv else x
            self.running_var = 0.99 * self.running_var + 0.01 * sample.var(0)  # BLAME
        return x * (self.running_var.detach() + 1e-5).rsqrt()


model = nn.Sequential(nn.Linear(1024, 1024), RunningScale(1024), nn.ReLU(), nn.Linear(1024, 10)).cuda()
opt = torch.optim.AdamW(model.parameters())
seen = []
for step in range(120):
    x, y = torch.randn(4096, 1024, device="cuda"), torch.randint(10, (4096,), device="cuda")
    loss = nn.functional.cross_entropy(model(x), y)  # BLAME
    opt.zero_grad()
    loss.backward()
    opt.step()
    seen.append(torch.cuda.memory_allocated())
    time.sleep(0.02)
print("TRUTH", json.dumps({"early": seen[5], "late": seen[-1]}), flush=True)
