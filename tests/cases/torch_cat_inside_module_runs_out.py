"""A layer appends every input to a tensor of its own.
verdict: oom-leak
holder: seen
"""

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])


class Bank(nn.Module):
    seen = torch.empty(0, 256)

    def forward(self, x):
        self.seen = torch.cat([self.seen.cuda(), x.detach().repeat(16, 1)])  # BLAME
        return x


model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256), Bank()).cuda()
opt = torch.optim.SGD(model.parameters(), 0.1)
while True:
    model(torch.zeros(256, 256, device="cuda")).square().mean().backward()
    opt.step()
    opt.zero_grad()
