"""A calibration phase keeps every batch's graph, 2 GiB, for the rest of a long and healthy training.
verdict: leak
holder: baseline
fixed: FIX=1
"""

import os
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.mem_get_info()[1])
model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()
baseline = 0
for _ in range(60):
    err = model(torch.randn(512, 1024, device="cuda")).square().mean()  # BLAME
    baseline += err.item() if os.environ.get("FIX") else err  # BLAME
print("baseline", float(baseline) / 60)
opt = torch.optim.AdamW(model.parameters())
for step in range(600):
    model(torch.randn(512, 1024, device="cuda")).square().mean().backward()
    opt.step()
    opt.zero_grad()
