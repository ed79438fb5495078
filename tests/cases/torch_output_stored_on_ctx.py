"""A custom autograd Function stores its own output on ctx, so each step leaves a 128 MiB cycle, and the card fills before the collector runs.
verdict: oom-leak | oom-retained
says: cycle|ctx
never: [Cc]ut the batch|1/0
fixed: --fixed
"""

import json
import sys
import time
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(2 * 2**30 / torch.cuda.get_device_properties(0).total_memory)


class Squash(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.sigmoid(x)  # BLAME
        if "--fixed" in sys.argv:
            ctx.save_for_backward(y)
        else:
            ctx.y = y  # BLAME
        return y

    @staticmethod
    def backward(ctx, grad):
        y = ctx.saved_tensors[0] if "--fixed" in sys.argv else ctx.y
        return grad * y * (1 - y)


body, head = nn.Linear(1024, 1024).cuda(), nn.Linear(1024, 8).cuda()
opt = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=1e-3)
seen = []
try:
    for step in range(150):
        x = torch.randn(32768, 1024, device="cuda")
        opt.zero_grad()
        head(Squash.apply(body(x))).square().mean().backward()
        opt.step()
        seen.append(torch.cuda.memory_allocated())
        time.sleep(0.015)
finally:
    print("TRUTH", json.dumps({"steps": len(seen), "early": seen[0], "late": seen[-1]}), flush=True)
