"""Weights, gradients and Adam's state nearly fill the cap, and the step's temporaries do the rest. No batch size helps.
verdict: oom-working-set
says: foreach|fused
never: [Cc]ut the batch
fixed: FIX=1
"""

import os
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.mem_get_info()[1])
with torch.device("cuda"):
    model = nn.Sequential(*[nn.Linear(4096, 4096) for _ in range(14)])
opt = torch.optim.AdamW(model.parameters(), foreach=not os.environ.get("FIX"))
for _ in range(5):
    model(torch.randn(int(os.environ.get("BATCH", 64)), 4096, device="cuda")).square().mean().backward()
    opt.step()  # BLAME
    opt.zero_grad()
