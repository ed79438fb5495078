"""A memo is keyed by a tensor, so it never hits and never ends.
verdict: leak
says: position_table
"""

import functools
import torch
from torch import nn


@functools.cache
def position_table(length):
    return torch.arange(int(length) * 1024, device="cuda").float().sin().view(-1, 1024)  # BLAME


model = nn.Linear(1024, 1024).cuda()
with torch.no_grad():
    for request in range(200):
        model(torch.randn(256, 1024, device="cuda") + position_table(torch.tensor(256))).sum().item()
