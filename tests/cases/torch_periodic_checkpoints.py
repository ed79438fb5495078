"""Every 50 steps a copy of the model is kept on the card.
verdict: leak
holder: checkpoints
"""
import copy
import torch
from torch import nn

model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
checkpoints = {}
for step in range(620):
    opt.zero_grad()
    model(torch.randn(64, 1024, device="cuda")).square().mean().backward()
    opt.step()
    if step % 50 == 0:
        checkpoints[step] = copy.deepcopy(model)  # BLAME
