"""A layer appends every input to a tensor of its own.
verdict: leak
holder: seen
"""

import torch
from torch import nn


class Bank(nn.Module):
    seen = torch.empty(0, 256)

    def forward(self, x):
        self.seen = torch.cat([self.seen.cuda(), x.detach()])  # BLAME
        return x


model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256), Bank()).cuda()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(1000):
    model(torch.zeros(256, 256, device="cuda")).square().mean().backward()
    opt.step()
    opt.zero_grad()
