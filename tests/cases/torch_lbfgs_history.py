"""L-BFGS keeps a history of 100 updates, which it reads at every step.
verdict: healthy
"""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 512), nn.Tanh(), nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 1)).cuda()
x, y = torch.randn(4096, 64, device="cuda"), torch.randn(4096, 1, device="cuda")
opt = torch.optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe", tolerance_change=0)


def closure():
    opt.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    return loss


for step in range(12):
    opt.step(closure)
