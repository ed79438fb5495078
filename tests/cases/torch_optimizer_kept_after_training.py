"""Adam's state is still on the card when a large prediction follows training.
verdict: oom-retained
holder: opt
fixed: --fixed
"""

import sys
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(2 * 2**30 / torch.cuda.mem_get_info()[1])
model = nn.Sequential(*[nn.Linear(4096, 4096, device="cuda") for _ in range(6)])
opt = torch.optim.Adam(model.parameters(), fused=True)
for step in range(10):
    model(torch.randn(64, 4096, device="cuda")).square().mean().backward()
    opt.step()  # BLAME
    opt.zero_grad()
if "--fixed" in sys.argv:
    del opt
with torch.no_grad():
    model(torch.randn(22000, 4096, device="cuda"))
