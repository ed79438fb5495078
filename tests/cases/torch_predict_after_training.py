"""After training, one last pass collects the predictions for the whole test set.
verdict: healthy
"""
import torch
from torch import nn

model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512)).cuda()
opt = torch.optim.Adam(model.parameters())
for step in range(400):
    opt.zero_grad()
    model(torch.randn(64, 256, device="cuda")).square().mean().backward()
    opt.step()
with torch.no_grad():
    predictions = [model(torch.randn(64, 256, device="cuda")) for _ in range(100)]
