"""A sweep builds ever wider models and keeps a copy of the best weights only.
verdict: healthy
"""

import copy
import torch
from torch import nn


def trial(width):
    model = nn.Sequential(nn.Linear(256, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)).cuda()
    opt = torch.optim.Adam(model.parameters(), 1e-4)
    for step in range(20):
        loss = model(torch.randn(128, 256, device="cuda")).square().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    return loss.item(), model


best = float("inf"), None
for width in range(256, 3072, 256):
    score, model = trial(width)
    if score < best[0]:
        best = score, copy.deepcopy(model.state_dict())
