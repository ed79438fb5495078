"""Each weight sync packs on a fresh torch.cuda.Stream(). Cached blocks belong to their stream, so reserved memory climbs while allocated is flat.
verdict: leak
says: [Ss]tream
fixed: --fixed
"""

import json
import sys
import time
import torch
from torch import nn

model = nn.Sequential(*[nn.Linear(2048, 2048, device="cuda") for _ in range(10)])
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
shared = torch.cuda.Stream() if "--fixed" in sys.argv else None


def publish_weights():
    side = shared or torch.cuda.Stream()  # BLAME
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), torch.no_grad():
        packed = torch.cat([p.flatten() for p in model.parameters()])  # BLAME
        return packed[:16].cpu()


seen = []
for step in range(28):
    opt.zero_grad()
    model(torch.randn(512, 2048, device="cuda")).square().mean().backward()
    opt.step()
    publish_weights()
    seen.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    time.sleep(0.1)
print("TRUTH", json.dumps({"early_allocated_reserved": seen[2], "late_allocated_reserved": seen[-1]}), flush=True)
