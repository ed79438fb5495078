"""The next fold's model is built while the last fold's model and optimizer are still held.
verdict: oom-retained
says: del (model|opt)
never: Cut the batch
fixed: --fixed
"""

import sys
import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(2 * 2**30 / torch.cuda.mem_get_info()[1])
for fold in range(3):
    model = nn.Sequential(*[nn.Linear(4096, 4096, device="cuda") for _ in range(9)])  # BLAME
    opt = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, foreach=False)
    for step in range(10):
        opt.zero_grad()
        model(torch.randn(64, 4096, device="cuda")).square().mean().backward()  # BLAME
        opt.step()  # BLAME
    if "--fixed" in sys.argv:
        del model, opt
